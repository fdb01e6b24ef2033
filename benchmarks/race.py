"""The presets, stock Detectron2 and the peers, trained for equal time and scored on the test split.

Repeat the command to go on: an entrant that has finished is not run again. `dcedet/lite` and
`detectron2` start from ImageNet weights, SpeckNet from its own, and the others from scratch.
`+short` after a peer's name suits its schedule to a short run.
"""

import argparse
import os
import shutil
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import yaml
from omegaconf import DictConfig
from torch_parts import stock_config

from speckdet import Detections, Detector
from speckdet.config.loading import load_config, set_text
from speckdet.data.dataset import Dataset
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.evaluation.evaluate import run_and_score
from speckdet.evaluation.scoring import score
from speckdet.files import read_json, write_json
from speckdet.model_files.metrics_file import read_metrics
from speckdet.model_files.model_file import load_model
from speckdet.training.run import train_config

OURS = ["specknet/base", "dcedet/lite", "dcn_yolo/lite", "detectron2"]
COLUMNS = ["minutes", "AP", "AP50", "APvt", "parameters", "ms"]
#: The trial's first steps are slower, and are left out of its pace.
TRIAL_STEPS = 120
SETTLING_STEPS = 20
#: Stock Faster R-CNN, cut down only as far as a CPU needs in order to take any number of steps.
STOCK = [
    "model.backbone.bottom_up.depth=18",
    "train.backbone_weights=timm/resnet18.a1_in1k",
    "model.backbone.out_channels=64",
    "model.proposal_generator.pre_nms_topk=[500,1000]",
    "model.proposal_generator.post_nms_topk=[200,1000]",
    "model.roi_heads.batch_size_per_image=64",
    "model.roi_heads.box_head.fc_dims=[256,256]",
    "dataloader.batch_size=2",
    "dataloader.crops.size=256",
    "model.roi_heads.box_predictor.test_score_thresh=0.01",
    "train.clip_grad_norm=10",
]


def configure(
    name: str, data: str, folder: Path, steps: int, shape: str | None = None
) -> DictConfig:
    settings = [f"train.max_iter={steps}", "data.train_split=train", "data.val_split=None"]
    settings += ["train.device=cpu", "train.mixed_precision=False"]  # as the peers
    cfg = stock_config(STOCK + settings) if name == "detectron2" else load_config(name, settings)
    set_text(cfg, "data.source", data)
    cfg.data.shape = shape
    set_text(cfg, "train.output_dir", str(folder))
    return cfg


def run_ours(name: str, data: Dataset, folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """A short trial finds how many steps fit, which the schedules need to know."""
    trial = configure(name, args.data, folder / "trial", TRIAL_STEPS, args.shape)
    trial.train.log_period = 1
    train_config(trial)
    seconds = fmean(row["time"] for row in read_metrics(folder / "trial")[SETTLING_STEPS:])

    started = time.perf_counter()
    train_config(
        configure(name, args.data, folder / "run", int(60 * args.minutes / seconds), args.shape)
    )
    minutes = (time.perf_counter() - started) / 60

    detector = Detector.load(folder / "run", "cpu", mixed_precision=False)
    milliseconds = []
    for sample in data.split("test"):
        started = time.perf_counter()
        detector(sample.path, threshold=0)
        milliseconds.append(1000 * (time.perf_counter() - started))
    parameters = sum(p.numel() for p in load_model(folder / "run")[0].parameters())
    figures = {"minutes": minutes, "parameters": parameters, "ms": median(milliseconds)}
    return figures | run_and_score(detector, data.split("test"), data.classes).metrics


def run_peer(name: str, data: Dataset, folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    model, _, size = name.removesuffix("+short").partition("@")
    write_yolo(data, folder / "data")
    script = Path(__file__).parent / "peers/train_nano.py"
    flags = [f"--model={model}", f"--size={size or 320}", f"--minutes={args.minutes}"]
    flags += ["--short"] * name.endswith("+short")
    with (folder / "log.txt").open("w") as log:
        command = [args.peers / "bin/python", script, folder / "data", folder, *flags]
        subprocess.run(command, stdout=log, stderr=log, check=True)
    figures = read_json(folder / "found.json")
    test = data.split("test")
    rows = figures.pop("found")
    width = 7 if data.shape == "oriented" else 6
    tables = [np.array(rows[str(number)]).reshape(-1, width) for number in range(len(test))]
    for table in tables if data.shape == "oriented" else ():
        table[:, 4] = -np.degrees(table[:, 4])  # Theirs are radians, clockwise.
    found = [Detections(t[:, :-2], t[:, -2], t[:, -1]) for t in tables]
    return figures | score([sample.truth for sample in test], found, data.classes).metrics


def write_yolo(data: Dataset, folder: Path) -> None:
    """Each image is named by its place in its split. The format has no ignored regions."""
    for split in ("train", "val", "test"):
        images = folder / "images" / split
        labels = folder / "labels" / split
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for number, sample in enumerate(data.split(split)):
            shutil.copyfile(sample.path, images / f"{number}{sample.path.suffix}")
            objects = sample.labels.objects
            size = [sample.scene.width, sample.scene.height]
            columns: tuple[np.ndarray, ...] = (
                objects.classes,
                objects.centres / size,
                objects.sides / size,
            )
            if data.shape == "oriented":
                columns = (
                    objects.classes,
                    *np.hsplit((objects.corners / size).clip(0, 1).reshape(-1, 8), 2),
                )
            np.savetxt(labels / f"{number}.txt", np.column_stack(columns), "%g")
    listing = {split: f"images/{split}" for split in ("train", "val", "test")}
    (folder / "data.yaml").write_text(yaml.safe_dump({**listing, "names": list(data.classes)}))


def result(name: str, args: argparse.Namespace) -> dict[str, Any]:
    data = open_dataset(args.data, LabelOptions(shape=args.shape))
    terms = f"{data.root.name}-{args.minutes:g}min-{args.cores}cores"
    folder = args.output / terms / name.replace("/", "-")
    if not (path := folder / "result.json").exists():
        if folder.exists():  # A run against the clock can't be resumed.
            shutil.rmtree(folder)
        run = run_ours if name in OURS else run_peer
        write_json(path, run(name, data, folder, args))
    return read_json(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--shape", choices=["box", "oriented"], help="oriented needs a peer such as yolo11n-obb"
    )
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument(
        "--entrants",
        nargs="+",
        default=[*OURS, "yolo11n+short"],
        help="a peer is MODEL[@PX][+short]",
    )
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="their environment")
    parser.add_argument("--cores", type=int, default=os.cpu_count(), help="for each entrant")
    parser.add_argument("--jobs", type=int, default=1, help="entrants at once")
    args = parser.parse_args()

    os.environ["OMP_NUM_THREADS"] = str(args.cores)  # for the workers
    with ProcessPoolExecutor(args.jobs, get_context("spawn"), max_tasks_per_child=1) as pool:
        jobs = {name: pool.submit(result, name, args) for name in args.entrants}
        print("| Entrant |", " | ".join(COLUMNS), "|\n|" + " --- |" * (1 + len(COLUMNS)))
        for name, job in jobs.items():
            cells = [
                "–" if (x := job.result()[key]) is None else f"{round(x, 1):,}" for key in COLUMNS
            ]
            print("|", " | ".join([name, *cells]), "|", flush=True)
