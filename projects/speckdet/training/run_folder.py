"""A run's folder: used by one run at a time, never overwritten, and a record of what was run."""

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
from detectron2.data import build_detection_test_loader, get_detection_dataset_dicts
from omegaconf import DictConfig

from speckdet.config.detectron2_keys import LINKED_KEYS
from speckdet.config.loading import common, completed, literal
from speckdet.data.splits.train_val import describe_split, fingerprint
from speckdet.errors import SpeckDetError
from speckdet.files import write_json
from speckdet.loading.augment import Augmentation
from speckdet.loading.batches import StepLoader
from speckdet.loading.crops import CropSampler
from speckdet.loading.ending import PlainEnding
from speckdet.loading.variety import Variety
from speckdet.model_files.architecture import block_name, building_blocks, describe, revive
from speckdet.model_files.run_record import (
    CIRCUMSTANCES,
    FORMAT_VERSION,
    flat_settings,
    read_run_record,
)
from speckdet.own_files import OUTPUT_MARKER, RUN_RECORD
from speckdet.training.muon import Muon
from speckdet.training.optimization import WarmupCosine, WarmupSteps, sgd
from speckdet.training.prepare_data import TrainingData

_TRAINING_BLOCKS: list[Any] = [
    StepLoader,
    build_detection_test_loader,
    get_detection_dataset_dicts,
    Augmentation,
    CropSampler,
    PlainEnding,
    Variety,
    Muon,
    WarmupCosine,
    WarmupSteps,
    sgd,
]
#: Settings that a resumed run may change. What those of the data do is caught by its fingerprint.
FREE_SETTINGS = {
    *CIRCUMSTANCES,
    *LINKED_KEYS,
    "data.format",
    "data.aoi",
    "data.class_field",
    "data.find_leaks",
    "data.unlabelled",
    "data.shape",
    "train.accumulate",
    "train.backbone_weights",
    "train.expected_threshold",
    "train.cuda_graph",
    "train.mixed_precision",
}


def output_folder(cfg: DictConfig) -> Path:
    if cfg.train.get("output_dir") is None:
        raise SpeckDetError("The run has no folder. Pass --output, or set train.output_dir.")
    return Path(str(cfg.train.output_dir))


def refuse_overwrite(folder: Path, resume: bool, may_have_logs: bool = False) -> None:
    """`may_have_logs` once the trainer has made its writers, which open their files at once."""
    if folder.is_file():
        raise SpeckDetError(f"{folder} is a file. Choose a folder for the output.")
    if (folder / RUN_RECORD).exists():
        if not resume:
            raise SpeckDetError(
                f"{folder} already holds a run. Pass --resume to continue it, or choose another "
                "output folder."
            )
    elif not may_have_logs and any(folder.glob("[!.]*")):
        raise SpeckDetError(
            f"{folder} is not empty, and is no run's. Choose another output folder."
        )


@contextmanager
def claim(folder: Path, record: dict[str, Any], resume: bool) -> Iterator[None]:
    """Hold the folder for this run. The system frees the lock however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise SpeckDetError(
            f"Another run is using {folder}. Stop it first, or choose another output folder."
        ) from None
    with lock:
        refuse_overwrite(folder, resume, may_have_logs=True)
        (folder / OUTPUT_MARKER).touch()
        for leftover in folder.glob(".partial-*"):
            leftover.unlink()
        if not (folder / RUN_RECORD).exists():
            write_json(folder / RUN_RECORD, record, indent=1)
        yield


def run_record(cfg: DictConfig, data: TrainingData) -> dict[str, Any]:
    config = describe(cfg)
    del config["data"]["model_input"]  # The model file has it.
    packages = ("speckdet", "detectron2", "torch", "torchvision", "numpy", "rasterio")
    return {
        "format_version": FORMAT_VERSION,
        "command": sys.argv,
        "seed": cfg.train.seed,
        "versions": {"python": platform.python_version(), **{p: version(p) for p in packages}},
        "data": {
            "classes": data.dataset.classes,
            "train": fingerprint(data.train),
            "val": fingerprint(data.val),
            "unlabelled": fingerprint(data.unlabelled) if data.unlabelled else None,
        },
        **describe_split(data.dataset, data.split, cfg.data.train_split, cfg.data.val_split),
        "inherited": data.inherited._asdict(),
        "config": config,
    }


def recorded_config(folder: Path) -> DictConfig:
    """The config that a run was started with, even if its file or the preset has changed since."""
    path = folder / RUN_RECORD
    blocks = building_blocks() | {block_name(describe(block)): block for block in _TRAINING_BLOCKS}
    try:
        settings = revive(read_run_record(path)["config"], blocks)
    except ValueError as error:
        raise SpeckDetError(f"{path}: {error}. Pass the config's file instead.") from error
    settings["train"]["output_dir"] = str(folder)
    return completed(DictConfig(literal(settings), flags={"allow_objects": True}))


def check_same_run(path: Path, cfg: DictConfig, data: TrainingData) -> None:
    old = read_run_record(path)
    new = run_record(cfg, data)
    if changed := [key for key, value in new["data"].items() if old["data"].get(key) != value]:
        message = (
            f"{path.parent} was started on other data, or its labels now read differently "
            f"(changed: {', '.join(changed)}). Resume with the same data, or fine-tune from it: "
            f"train into a new folder with train.init_checkpoint={path.parent}"
        )
        raise SpeckDetError("\n".join([message, *data.dataset.choices()]))
    # A setting that the run didn't know had its default.
    defaults = describe(common("base"))
    known = {part: defaults.get(part, {}) | settings for part, settings in old["config"].items()}
    before = _comparable(known)
    after = _comparable(new["config"])
    differences = [
        f"{key} was {before.get(key)} and is now {after.get(key)}"
        for key in sorted(before.keys() | after.keys(), key=lambda key: (key.count("."), key))
        if key not in FREE_SETTINGS and before.get(key) != after.get(key)
    ]
    if differences:
        raise SpeckDetError(
            f"{path.parent} was started with another config: "
            f"{'; '.join(differences[:4])}. Go on with "
            f"`speckdet train {path.parent} --resume`, or choose another output folder."
        )


def _comparable(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: block_name(value) if key.endswith("_target_") else value
        for key, value in flat_settings(config).items()
    }
