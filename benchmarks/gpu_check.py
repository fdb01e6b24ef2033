"""Check a GPU: tests, accuracy, memory and speed, in one table to paste into a bug report.

Each part can be run alone, and the table keeps the latest result of each. Without a GPU, all runs
at toy sizes, which shows only that the check itself works.
"""

import argparse
import platform
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import step
import torch
from generated import pieced, write_geotiff, write_set
from omegaconf import DictConfig

import speckdet
from speckdet.config.loading import load_config, set_text
from speckdet.config.packaged import packaged_configs
from speckdet.data.discovery.benchmarks import datasets_folder
from speckdet.data.synthetic import write_scenes
from speckdet.files import read_json, write_json
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.training.trainer import Trainer

TOY = not torch.cuda.is_available()
TOY_SETTINGS = [
    "train.max_iter=2",
    "dataloader.batch_size=2",
    "dataloader.crops.size=64",
    "train.backbone_weights=None",
]
NARROW = {
    "dcedet/aitodv2_r50_1x": [
        "model.backbone.bottom_up.depth=18",
        "model.backbone.bottom_up.freeze_statistics=False",
        "model.backbone.out_channels=16",
        "model.roi_heads.box_head.fc_dims=[16,16]",
    ],
    "dcn_yolo/aitod": ["model.backbone.bottom_up.width=0.125"],
}
#: On `airport-tiny`'s test split, from docs/benchmarks.md. Seeds differ by less than the margin.
CPU_AP, MARGIN = {"specknet/base": 42.3, "dcedet/lite": 40.2, "dcn_yolo/lite": 32.7}, 2.5
#: Each paper's config as published, but for its length and the size of its crops, with the AP that
#: it has to reach on generated scenes. docs/benchmarks.md says what that rests on.
PAPERS = {"dcedet/aitodv2_r50_1x": (1000, 21), "dcn_yolo/aitod": (1500, 28)}


class Row(NamedTuple):
    what: str
    result: str
    passed: bool | None = None  # None: there is nothing to hold it against


Rows = Iterator[Row]


def configure(name: str, data: Path, output: Path, *overrides: str) -> DictConfig:
    cfg = load_config(name, [*overrides, *(TOY_SETTINGS if TOY else [])])
    set_text(cfg, "data.source", str(data))
    set_text(cfg, "train.output_dir", str(output / name))
    return cfg


def tests(scratch: Path) -> Rows:
    root = Path(__file__).parents[1]
    files = [path for path in root.glob("tests/**/test_*.py") if "mark.cuda" in path.read_text()]
    command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", *map(str, files)]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True)
    if result.returncode:
        print(result.stdout, result.stderr, file=sys.stderr)
    yield Row(
        "Tests marked `cuda`", result.stdout.strip().rpartition("\n")[2], result.returncode == 0
    )


def accuracy(scratch: Path) -> Rows:
    """On generated scenes if `airport-tiny` is not there, where a sound run has AP 70."""
    data = datasets_folder() / "airport-tiny"
    if is_generated := TOY or not data.exists():
        counts = {"train": 4, "val": 1, "test": 1} if TOY else {"train": 200, "val": 20, "test": 40}
        write_scenes(data := scratch / "generated scenes", counts)
    for name, expected in CPU_AP.items():
        cfg, started = configure(name, data, scratch, "train.validations=1"), time.perf_counter()
        Trainer(cfg).train()
        minutes, least = (
            (time.perf_counter() - started) / 60,
            70 if is_generated else expected - MARGIN,
        )
        ap = speckdet.evaluate(cfg.train.output_dir, data, split="test")["AP"]
        result = f"AP {ap:.1f} in {minutes:.1f} minutes; at least {least:.1f} is expected"
        yield Row(f"`{name}` on {data.name}", result, None if TOY else ap >= least)


def papers(scratch: Path) -> Rows:
    """So many images are scored that one pass over them all would overflow RoIAlign."""
    counts = {"train": 4, "test": 1} if TOY else {"train": 400, "test": 600}
    data = scratch / "scenes"
    write_scenes(data, counts, size=64 if TOY else 128)
    for name, (length, least) in PAPERS.items():
        settings = [
            "data.train_split=train",
            "dataloader.crops.size=128",
            f"train.max_iter={length}",
        ]
        cfg = configure(name, data, scratch, *settings, *(NARROW[name] if TOY else []))
        started = time.perf_counter()
        Trainer(cfg).train()
        minutes = (time.perf_counter() - started) / 60
        ap = speckdet.evaluate(cfg.train.output_dir, data, split="test")["AP"]
        result = f"AP {ap:.1f} in {minutes:.1f} minutes; at least {least} is expected"
        yield Row(f"`{name}` learns", result, None if TOY else ap >= least)


def configs(scratch: Path) -> Rows:
    """Each at its own batch and crop size, from untrained weights, with a rate of 0."""
    names = [
        n for n in packaged_configs() if "ablation" not in n and not n.endswith(("lite", "base"))
    ]
    data = write_set(scratch / "data", 4, 200 if TOY else 800)
    plain = ["data.train_split=train", "data.val_split=None", "train.backbone_weights=None"]
    plain += [
        "data.band_names=None",
        "data.optional_bands=None",
        "train.max_iter=1",
        "optimizer.lr=0",
    ]
    for name in ["specknet/large"] if TOY else names:
        try:
            trainer = untrained(configure(name, data, scratch, *plain))
            _peak()
            trainer.take_steps()
            training, parts = _peak(), trainer.cfg.train.accumulate
            TorchNetwork(trainer.model)([pieced(200 if TOY else 800, 1)[0][0]], 0.05)
            result = f"a step in {parts} part(s) takes {training}, and an inference {_peak()}"
            yield Row(f"`{name}`", result, True)
        except Exception as error:  # The other configs are still worth trying.
            yield _failure(f"`{name}`", error)


def untrained(cfg: DictConfig) -> Trainer:
    """It saves nothing."""
    trainer = Trainer(cfg)
    for name, tensor in trainer.model.state_dict().items():
        if name.endswith("conv3.norm.weight"):
            tensor.fill_(0.1)  # A ResNet's fixed statistics expect trained weights.
    trainer._hooks = trainer._hooks[:1]
    return trainer


def _peak() -> str:
    if TOY:
        return "no GPU memory"
    megabytes = torch.cuda.max_memory_allocated() >> 20
    torch.cuda.reset_peak_memory_stats()
    return f"{megabytes:,} MB"


def steps(scratch: Path) -> Rows:
    for objects in (25, 1500):
        stock, ours = (step.train(s, objects, 64 if TOY else 800)[0] for s in (True, False))
        result = f"{1000 * ours:.0f} ms, {stock / ours:.1f} times as fast as stock Detectron2"
        yield Row(
            f"A step of Faster R-CNN with NDDM, {objects:,} objects",
            result,
            None if TOY or objects < 1500 else stock >= 1.2 * ours,
        )


def graph(scratch: Path) -> Rows:
    """A graph that failed would take as long as the plain step."""
    data = write_set(scratch / "data", *((4, 200) if TOY else (20, 400)))
    settings = ["data.train_split=train", "data.val_split=None", "train.max_iter=300"]
    figures = []
    for setting in ("train.cuda_graph=False", "train.cuda_graph=True"):
        trainer = untrained(configure("specknet/base", data, scratch, *settings, setting))
        trainer.take_steps()
        figures.append([_lately(trainer, key) for key in ("time", "data_time", "loss_score")])
    (plain, _, plain_loss), (graphed, waited, loss) = figures
    result = (
        f"{1000 * graphed:.1f} ms, of which {1000 * waited:.1f} wait for data, against "
        f"{1000 * plain:.1f} ms without; the loss is {loss:.3f} against {plain_loss:.3f}"
    )
    passed = 2 * (graphed - waited) < plain and abs(loss / plain_loss - 1) < 0.1
    yield Row("SpeckNet's step as one CUDA graph", result, None if TOY else passed)


def _lately(trainer: Trainer, key: str) -> float:
    return float(np.mean([value for value, _ in trainer.storage.history(key).values()][-100:]))


def waiting(scratch: Path) -> Rows:
    """The trainer's wait for a batch is the most that the GPU can have stood idle for it."""
    data = write_set(scratch / "data", *((4, 200) if TOY else (100, 800)))
    settings = [
        "data.train_split=train",
        "train.backbone_weights=None",
        "train.max_iter=150",
        "optimizer.lr=0",
    ]
    for name in ["dcn_yolo/lite"] if TOY else ["dcn_yolo/aitod", "dcedet/aitodv2_r50_1x"]:
        trainer = untrained(configure(name, data, scratch, *settings, "data.val_split=None"))
        trainer.take_steps()
        waited, whole = _lately(trainer, "data_time"), _lately(trainer, "time")
        result = f"{waited / whole:.1%} of a step of {1000 * whole:.0f} ms; under 5 % is expected"
        yield Row(f"`{name}` waits for data", result, None if TOY else bool(waited < 0.05 * whole))


def scene(scratch: Path) -> Rows:
    side = 400 if TOY else 10_000
    path, counts = write_geotiff(scratch / "scene.tif", pieced(side, 1)[0][0]), []
    for device in ("cpu", "auto" if TOY else "cuda"):
        detector = speckdet.Detector.load("airplanes", device)
        detector(np.zeros((1024, 1024, 3), np.uint8))
        started = time.perf_counter()
        (visit,) = speckdet.predict(detector, path, scratch / device).visits
        counts.append(visit["counts"]["airplane"])
        result = f"{time.perf_counter() - started:.2f} s, {counts[-1]:,} found"
        what = f"{side**2 / 1e6:g} megapixels with --device {device}"
        # The CPU's weights have 8 bits, which tips some doubtful objects.
        yield Row(
            what,
            result,
            None if device == "cpu" else abs(counts[1] - counts[0]) <= 0.15 * counts[0],
        )


def _failure(what: str, error: Exception) -> Row:
    traceback.print_exception(error)
    return Row(what, " ".join(f"{type(error).__name__}: {error}".split())[:200], False)


PARTS: dict[str, Callable[[Path], Rows]] = {
    part.__name__: part for part in (tests, accuracy, papers, configs, steps, graph, waiting, scene)
}


def run(name: str, folder: Path) -> None:
    print(f"Checking: {name}", file=sys.stderr)
    rows, started = [], time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for row in PARTS[name](Path(scratch)):
                print(f"{row.what}: {row.result}", file=sys.stderr)
                rows.append(row)
        except Exception as error:  # It belongs in the table.
            rows.append(_failure("It stopped", error))
    write_json(folder / f"{name}.json", {"rows": rows, "seconds": time.perf_counter() - started})


def table(folder: Path) -> str:
    device = (
        "no GPU, so toy sizes"
        if TOY
        else f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
    )
    lines = [
        f"SpeckDet {speckdet.__version__}, torch {torch.__version__}, {platform.platform()}, "
        f"{device}",
        "",
        "| Part | Check | Result | Verdict |",
        "| --- | --- | --- | --- |",
    ]
    for name in PARTS:
        if not (path := folder / f"{name}.json").exists():
            lines.append(f"| {name} | | not run | |")
            continue
        part = read_json(path)
        for what, result, passed in part["rows"]:
            verdict = {None: "", True: "passed", False: "FAILED"}[passed]
            lines.append(
                f"| {name} ({part['seconds']:.0f} s) | {what} | {result.replace('|', '/')} | "
                f"{verdict} |"
            )
    return "\n".join(lines) + "\n"


def main(folder: Path, parts: list[str]) -> int:
    for name in parts or PARTS:
        run(name, folder)
    (folder / "table.md").write_text(text := table(folder))
    print(text)
    return int("| FAILED |" in text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    raise SystemExit(main(args.output, args.parts))
