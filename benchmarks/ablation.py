"""The papers' ablations at the presets' width, with equal steps. Repeat the command to resume."""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from omegaconf import DictConfig

from speckdet import Detector
from speckdet.config.loading import load_config, set_text
from speckdet.data.opening import open_dataset
from speckdet.evaluation.evaluate import run_and_score
from speckdet.files import read_json, write_json
from speckdet.model_files.metrics_file import read_metrics
from speckdet.training.run import train_config

Change = Callable[[DictConfig], None]
SCORES = ("AP", "AP50", "APvt", "covered")
COVERED = "rpn/covered/vt"


def without_gscem(cfg: DictConfig) -> None:
    cfg.model.backbone.enhance = None


def without_glffm(cfg: DictConfig) -> None:
    cfg.model.backbone.fuse = None


def matching_of(config: str) -> Change:
    """A paper config's matcher and RPN, whose proposals are a fixed number, however unlikely."""

    def change(cfg: DictConfig) -> None:
        rpn = cfg.model.proposal_generator
        paper = load_config(config).model.proposal_generator
        rpn._target_ = paper._target_
        rpn.anchor_matcher = paper.anchor_matcher
        del rpn.test_objectness
        rpn.nms_thresh = paper.nms_thresh
        # The paper's 3,000 in 800 x 800 px, for an image of 320 x 256.
        rpn.pre_nms_topk[1] = rpn.post_nms_topk[1] = 384

    return change


def papers_anchors(cfg: DictConfig) -> None:
    rpn = cfg.model.proposal_generator
    rpn.anchor_generator.update(sizes=[[32], [64]], aspect_ratios=[0.5, 1.0, 2.0], offset=0.0)
    rpn.head.num_anchors = 3


def rflas_anchors(cfg: DictConfig) -> None:
    papers_anchors(cfg)
    own = load_config("dcedet/baselines/rfla").model.proposal_generator.anchor_generator
    cfg.model.proposal_generator.anchor_generator.sizes = own.sizes[:2]


def without_dcr(cfg: DictConfig) -> None:
    cfg.model.backbone.block = load_config("dcn_yolo/ablation/base").model.backbone.block


def without_context(cfg: DictConfig) -> None:
    cfg.model.backbone.context = None


class Row(NamedTuple):
    preset: str
    name: str
    changes: list[Change]
    seeds: int = 1


_IOU = matching_of("dcedet/faster_rcnn_aitodv2_r50_1x")
_NDDM = matching_of("dcedet/aitodv2_r50_1x")
_STOCK = matching_of("dcedet/ablation/stock_matcher")
_DOTD, _NWD, _RFLA = (matching_of(f"dcedet/baselines/{n}") for n in ("dotd", "nwd_rka", "rfla"))
_PLAIN = [without_gscem, without_glffm]
ROWS = [
    Row("dcedet", "baseline", [*_PLAIN, _IOU, papers_anchors], seeds=3),
    Row("dcedet", "GSCEM", [without_glffm, _IOU, papers_anchors]),
    Row("dcedet", "GLFFM", [without_gscem, _IOU, papers_anchors]),
    Row("dcedet", "NDDM", [*_PLAIN, _NDDM, papers_anchors]),
    Row("dcedet", "all three", [_NDDM, papers_anchors], seeds=3),
    Row("dcedet", "stock matcher", [*_PLAIN, _STOCK, papers_anchors]),
    Row("dcedet", "DotD", [*_PLAIN, _DOTD, papers_anchors]),
    Row("dcedet", "NWD-RKA", [*_PLAIN, _NWD, papers_anchors]),
    Row("dcedet", "RFLA", [*_PLAIN, _RFLA, rflas_anchors]),
    Row("dcedet", "fitted baseline", [*_PLAIN, _IOU]),
    Row("dcedet", "fitted NDDM", [*_PLAIN, _NDDM]),
    Row("dcedet", "fitted DotD", [*_PLAIN, _DOTD]),
    Row("dcedet", "fitted NWD-RKA", [*_PLAIN, _NWD]),
    Row("dcedet", "fitted RFLA", [*_PLAIN, _RFLA]),
    Row("dcn_yolo", "base", [without_dcr, without_context], seeds=3),
    Row("dcn_yolo", "CONTEXT", [without_dcr]),
    Row("dcn_yolo", "DCR", [without_context]),
    Row("dcn_yolo", "both", [], seeds=3),
]


def configure(row: Row, steps: int, seed: int) -> DictConfig:
    settings = [f"train.max_iter={steps}", f"train.seed={seed}", "train.validations=1"]
    cfg = load_config(f"{row.preset}/lite", [*settings, "data.val_split=None"])
    for change in row.changes:
        change(cfg)
    return cfg


def measure(number: int, seed: int, args: argparse.Namespace) -> dict[str, float]:
    """The test scores of a row's last weights, and how many objects under 8 px got an anchor."""
    row = ROWS[number]
    folder = args.output / f"{row.preset}-{row.name.replace(' ', '-')}-{seed}"
    cfg = configure(row, args.steps, seed)
    set_text(cfg, "data.source", args.data)
    set_text(cfg, "train.output_dir", str(folder))
    train_config(
        cfg, resume=True
    )  # On a finished run, this only checks that its settings are these.
    if not (path := folder / "test.json").exists():
        data = open_dataset(args.data)
        write_json(
            path, run_and_score(Detector.load(folder), data.split("test"), data.classes).metrics
        )
    shares = [100 * line[COVERED] for line in read_metrics(folder) if COVERED in line]
    return read_json(path) | {"covered": fmean(shares) if shares else None}


def cell(values: list[float]) -> str:
    if None in values:  # The data has no objects of that size, or the detector no RPN.
        return "–"
    spread = f" ({min(values):.1f} to {max(values):.1f})" * (len(values) > 1)
    return f"{fmean(values):.1f}{spread}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--data", default="hit-uav-tiny")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument(
        "--jobs", type=int, default=os.cpu_count(), help="runs at once, a core each"
    )
    parser.add_argument("--rows", nargs="+", help="only the rows of these names")
    parser.add_argument("--seeds", type=int, default=3, help="at most so many for a row")
    args = parser.parse_args()
    chosen = {n: row for n, row in enumerate(ROWS) if not args.rows or row.name in args.rows}

    os.environ["OMP_NUM_THREADS"] = "1"  # for the workers
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        jobs = [
            [pool.submit(measure, number, seed, args) for seed in range(min(row.seeds, args.seeds))]
            for number, row in chosen.items()
        ]
        print("| Detector | Row |", " | ".join(SCORES), "|\n|" + " --- |" * (2 + len(SCORES)))
        for row, seeds in zip(chosen.values(), jobs):
            cells = [cell([job.result()[key] for job in seeds]) for key in SCORES]
            print("|", " | ".join([row.preset, row.name, *cells]), "|", flush=True)
