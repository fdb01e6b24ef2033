"""Fit a config to its data: classes, bands, anchors and the length of the run."""

import logging
import math
from collections import Counter
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np
from detectron2.utils import comm
from omegaconf import DictConfig

from speckdet.config.building import build, resolved
from speckdet.data.dataset import Dataset
from speckdet.data.division import Division, divide, fingerprint, image_marks, recorded_division
from speckdet.data.loading.crops import CropSampler
from speckdet.data.loading.image_cache import ImageCache
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.data.statistics import learn_needs
from speckdet.errors import SpeckDetError
from speckdet.imagery.view import log_notes
from speckdet.inference.options import Options
from speckdet.model_files.architecture import describe
from speckdet.model_files.info import DEFAULT_THRESHOLD, ModelInfo

logger = logging.getLogger(__name__)
BASE_IMAGES = 200


@dataclass(frozen=True)
class Plan:
    cfg: DictConfig
    dataset: Dataset
    division: Division
    crops: CropSampler
    info: ModelInfo
    #: How the config's data is to be read.
    options: Options


def make_plan(cfg: DictConfig, record: dict[str, Any] | None = None) -> Plan:
    """Reads and checks the data, and fills in `cfg`. A run that goes on passes its `record`."""
    _check_settings(cfg)
    data = cfg.data
    labels = {key: data.get(key) for key in ("format", "class_field", "aoi", "unlabelled")}
    dataset = open_dataset(data.source, LabelOptions(**labels, ask=record is None))
    division = recorded_division(dataset, record) if record else None
    if not (record and division and fingerprint(division.train) == record["data"]["train"]):
        division = divide(dataset, data.train_split, data.val_split, data.get("find_leaks", True))
    _log_data(dataset, division, wants_validation=cfg.data.val_split is not None)

    stated, optional = _statements(cfg), resolved(cfg.data.get("optional_bands")) or ()
    needs, views = learn_needs(division.train, stated, resolved(cfg.data.bands), optional)
    if record and record["format_version"] == 1 and any(view.zoom != (1, 1) for view in views):
        stated = replace(stated, resample=False)  # The run began on images as they are.
        needs, views = learn_needs(division.train, stated, resolved(cfg.data.bands), optional)
    log_notes(views)
    sides = [s.labels.objects.sides * view.zoom for s, view in zip(division.train, views)]
    object_sides = np.concatenate(sides)
    classes = np.concatenate([sample.labels.objects.classes for sample in division.train])
    fit_model(
        cfg,
        len(dataset.classes),
        needs.scaling.channels,
        object_sides,
        classes=classes,
        images=len(division.train),
    )
    _check_batch(cfg)
    images = ImageCache(views, cfg.dataloader.cache_megabytes)
    crops = build(cfg.dataloader.crops, samples=division.train, images=images, seed=cfg.train.seed)
    cfg.train.max_iter = _length(cfg, len(division.train), crops.epoch_length)
    crops.plan_for(cfg.train.max_iter * cfg.dataloader.batch_size)
    info = ModelInfo(
        architecture=describe(cfg.model),
        classes=dataset.classes,
        scaling=needs.scaling,
        thresholds=[cfg.train.get("threshold") or DEFAULT_THRESHOLD] * len(dataset.classes),
        resolution=needs.resolution,
        largest_side=float(np.percentile(object_sides.max(axis=1), 99.9)),
        trained_on=fingerprint(division.train),
        training_images=image_marks(division.train),
    )
    return Plan(cfg, dataset, division, crops, info, stated)


def _statements(cfg: DictConfig) -> Options:
    keys = ("band_names", "unit", "value_scale", "value_offset", "resolution")
    return Options(
        resample=cfg.data.get("resample", True),
        **{key: resolved(cfg.data.get(key)) for key in keys},
    )


def fit_model(
    cfg: DictConfig, num_classes: int, channels: int, object_sides: np.ndarray, **facts: Any
) -> None:
    """Fill in the keys of `cfg.data` that the model refers to.

    Each call in `data.fit` gets `sides`, and those of `facts` that it has arguments for.
    """
    data = cfg.data
    data.num_classes, data.channels = num_classes, channels
    for key in ("pixel_mean", "pixel_std"):
        values = list(data[key])
        data[key] = (values + [sum(values) / len(values)] * channels)[:channels]
    for name, call in resolved(data.fit).items():
        if isinstance(call, dict):
            target = call.get("_target_")
            wanted = signature(target).parameters if callable(target) else ()
            data.fit[name] = build(
                call, sides=object_sides, **{k: v for k, v in facts.items() if k in wanted}
            )


def _check_settings(cfg: DictConfig) -> None:
    if cfg.data.source is None:
        raise SpeckDetError("This config names no data. Pass --data, or set data.source.")
    train, loader = cfg.train, cfg.dataloader
    for node, key, least, optional in (
        (train, "max_iter", 1, True),
        (train, "epochs", 1, True),
        (train, "base_iter", 1, True),
        (train, "seed", 0, False),
        (train, "accumulate", 1, False),
        (train, "validations", 1, False),
        (train, "log_period", 1, False),
        (loader, "workers", 0, True),
    ):
        value = node[key]
        if not (optional and value is None) and not (type(value) is int and value >= least):
            raise SpeckDetError(f"{key} is {value!r}. Set it to a whole number, at least {least}.")
    bands = resolved(cfg.data.bands)
    if bands is not None and not (isinstance(bands, list) and all(type(b) is int for b in bands)):
        raise SpeckDetError(f"data.bands is {bands!r}. List band numbers, as in [1,2,3].")


def _check_batch(cfg: DictConfig) -> None:
    """After fitting, since the batch size may follow the data."""
    train, loader = cfg.train, cfg.dataloader
    if type(loader.batch_size) is not int or loader.batch_size < 1:
        raise SpeckDetError(
            f"batch_size is {loader.batch_size!r}. Set it to a whole number, at least 1."
        )
    if loader.batch_size % (parts := comm.get_world_size() * train.accumulate):
        raise SpeckDetError(
            f"A batch of {loader.batch_size} can't be cut into {parts} equal parts (processes "
            "times train.accumulate). Change dataloader.batch_size, or one of those."
        )


def _length(cfg: DictConfig, images: int, epoch_length: int) -> int:
    train = cfg.train
    if train.max_iter:
        return train.max_iter
    if train.epochs:
        return math.ceil(train.epochs * epoch_length / cfg.dataloader.batch_size)
    if train.base_iter:
        # A handful of scenes may hold as much as hundreds of small images.
        return round(train.base_iter * max(1, images / BASE_IMAGES) ** (1 / 3))
    raise SpeckDetError("The run has no length. Set train.epochs or train.max_iter.")


def _held_out(division: Division) -> str:
    if not division.held_out:
        return ""
    in_both = {sample.path for sample in division.train} & {sample.path for sample in division.val}
    objects = sum(len(sample.labels.objects) for sample in division.val)
    return f" ({'blocks of ground' if in_both else 'images'} with {objects} objects, held out)"


def _log_data(dataset: Dataset, division: Division, wants_validation: bool) -> None:
    objects = sum(len(sample.labels.objects) for sample in division.train)
    logger.info(
        "Data: %s labels; %d training images with %d objects, %d validation images%s; classes: %s",
        dataset.format,
        len(division.train),
        objects,
        len(division.val),
        _held_out(division),
        ", ".join(dataset.classes),
    )
    counts = Counter((problem.severity, problem.kind) for problem in dataset.problems)
    for problem in dataset.problems:
        if count := counts.pop((problem.severity, problem.kind), 0):
            label = (
                "In an unused split" if problem.severity == "error" else problem.severity.title()
            )
            more = f" ({count - 1} more like it; `speckdet check` lists them.)" * (count > 1)
            logger.warning("%s: %s%s", label, problem, more)
    if wants_validation and not division.val:
        logger.warning(
            "The objects are too few or too close together to hold any out, so nothing is "
            "validated."
        )
