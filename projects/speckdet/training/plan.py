"""Fit a config to its data: classes, bands, anchors and the length of the run."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from detectron2.utils import comm
from omegaconf import DictConfig, OmegaConf

from speckdet.config.building import build, resolved
from speckdet.config.detectron2_keys import CLASS_COUNTS, fill_in
from speckdet.config.loading import common, load_config, set_text
from speckdet.data.catalog import whole_images
from speckdet.data.dataset import Dataset, Sample
from speckdet.data.loading.mapper import SceneMapper
from speckdet.data.splits.train_val import (
    TrainValSplit,
    divide,
    fingerprint,
    image_marks,
    recorded_split,
)
from speckdet.errors import SpeckDetError
from speckdet.fitting.point_spacing import point_gaps, point_side
from speckdet.fitting.statistics import learn_input_spec
from speckdet.imagery.view import MAX_ZOOM, MIN_ZOOM, View, log_notes
from speckdet.inference.options import Options
from speckdet.loading.crops import CropSampler
from speckdet.loading.image_cache import ImageCache
from speckdet.model_files.architecture import describe
from speckdet.model_files.info import DEFAULT_THRESHOLD, ModelInfo
from speckdet.structures.kinds import KIND_NAMES
from speckdet.structures.labels import Labels
from speckdet.training.earlier_run import divide_after, take_start_sizes
from speckdet.training.mappers import (
    channel_order,
    check_readable,
    enlargement,
    mapper_of,
    reads_whole_images,
)
from speckdet.training.sources import open_data, read_options, takes_any_shape

logger = logging.getLogger(__name__)
BASE_IMAGES = 200
_FIT = "_speckdet_fit"


@dataclass(frozen=True)
class Fit:
    """A config with all that its model takes from the data."""

    cfg: DictConfig
    info: ModelInfo
    #: How the config's data is to be read.
    options: Options
    #: The images to score it on.
    scored: list[Sample]

    def __post_init__(self) -> None:
        vars(self.cfg)[_FIT] = self  # Detectron2's class methods are handed only the config.


@dataclass(frozen=True)
class Plan(Fit):
    dataset: Dataset
    train_val: TrainValSplit
    crops: CropSampler


def fit_of(cfg: DictConfig) -> Fit | None:
    return vars(cfg).get(_FIT)


def make_plan(
    cfg: DictConfig, record: dict[str, Any] | None = None, dataset: Dataset | None = None
) -> Plan:
    """Reads and checks the data, and fills in `cfg`. A run that goes on passes its `record`."""
    fill_in(cfg, common("base"))
    _check_settings(cfg)
    if cfg.train.init_checkpoint:
        take_start_sizes(cfg.train.init_checkpoint, cfg, record)
    is_own = dataset is None  # One that is handed in is only fitted to, and not trained on.
    data = cfg.data
    dataset = dataset or open_data(cfg, ask=record is None)
    _check_shape(cfg, dataset)
    train_val = recorded_split(dataset, record) if record else None
    if not (record and train_val and fingerprint(train_val.train) == record["data"]["train"]):
        dividing = partial(divide, dataset, data.train_split, data.val_split, data.find_leaks)
        start = cfg.train.init_checkpoint
        train_val = divide_after(start, dataset, dividing) if start else dividing()
    if whole := reads_whole_images(cfg):
        train_val = train_val._replace(train=whole_images(train_val.train))
    if is_own:
        _log_data(dataset, train_val, wants_validation=data.val_split is not None)

    mapper = mapper_of(cfg, "train")
    stated = read_options(cfg)
    if whole and not isinstance(mapper, SceneMapper):
        stated = replace(stated, resample=False)
    bands = resolved(data.bands)
    optional = resolved(data.optional_bands) or ()
    input_spec, views = learn_input_spec(train_val.train, stated, bands, optional)
    began_in_format_1 = record and record["format_version"] == 1
    if began_in_format_1 and any(view.zoom != (1, 1) for view in views):
        stated = replace(stated, resample=False)  # It took images as they are.
        input_spec, views = learn_input_spec(train_val.train, stated, bands, optional)
    check_readable(mapper, input_spec.scaling)
    log_notes(views)
    object_sides, gaps = _measured(train_val.train, views)
    facts: dict[str, Any] = {
        "classes": np.concatenate([sample.labels.objects.classes for sample in train_val.train]),
        "images": len(train_val.train),
        "shape": dataset.shape,
    }
    if whole:
        zoom = enlargement(mapper_of(cfg, "test") or mapper, views)
    else:
        data.zoom = zoom = _fitted(resolved(data.zoom), object_sides, facts)
        if not (isinstance(zoom, int | float) and MIN_ZOOM <= zoom <= MAX_ZOOM):
            raise SpeckDetError(f"data.zoom is {zoom!r}. Set it from {MIN_ZOOM} to {MAX_ZOOM}.")
        views = [view.enlarged(zoom) for view in views]
    if zoom != 1:
        why = "as the mapper makes them" if whole else "data.zoom"
        logger.info("The model works on images at %g times their size (%s).", zoom, why)
    object_sides = zoom * object_sides
    facts["gaps"] = None if gaps is None else zoom * gaps
    fit_model(cfg, len(dataset.classes), input_spec.scaling.channels, object_sides, **facts)
    _check_batch(cfg)
    if is_own:
        _log_fitted(cfg)
    images = ImageCache(views, cfg.dataloader.cache_megabytes, cfg.dataloader.disk_cache_megabytes)
    crops = build(cfg.dataloader.crops, samples=train_val.train, images=images, seed=cfg.train.seed)
    cfg.train.max_iter = _length(cfg, len(views), len(views) if whole else crops.epoch_length)
    if OmegaConf.is_dict(decay := cfg.optimizer.get("weight_decay")):  # It follows the length.
        cfg.optimizer.weight_decay = build(decay)
    crops.plan_for(cfg.train.max_iter * cfg.dataloader.batch_size)
    info = ModelInfo(
        architecture=describe(cfg.model),
        classes=dataset.classes,
        scaling=input_spec.scaling,
        thresholds=[cfg.train.threshold or DEFAULT_THRESHOLD] * len(dataset.classes),
        resolution=input_spec.resolution,
        largest_side=float(np.percentile(object_sides.max(axis=1), 99.9)),
        trained_on=fingerprint(train_val.train),
        training_images=image_marks(train_val.train),
        channel_order="RGB" if began_in_format_1 else channel_order(cfg, mapper),
        zoom=zoom,
        shape=dataset.shape,
    )
    return Plan(cfg, info, stated, train_val.val, dataset, train_val, crops)


def _check_shape(cfg: DictConfig, dataset: Dataset) -> None:
    if dataset.shape != "box" and not takes_any_shape(cfg):
        dataset.split(next(iter(dataset.splits), "train"))  # Errors in the labels come first.
        other = "" if dataset.shape == "point" else ", or --shape box for the boxes around them"
        raise SpeckDetError(
            f"{dataset.root} is read as {KIND_NAMES[dataset.shape]}, but this config takes only "
            f"upright boxes. Use specknet/base, with no mapper of your own{other}."
        )


def _measured(
    samples: Sequence[Sample], views: Sequence[View]
) -> tuple[np.ndarray, np.ndarray | None]:
    """At the model's resolution: the objects' (N, 2) sides, and for points the gaps between
    them.
    """
    objects = [sample.labels.objects.scale(*view.zoom) for sample, view in zip(samples, views)]
    everything = Labels.join(objects)
    if everything.kind == "point":
        gaps = point_gaps(own.centres for own in objects)
        return np.full((len(everything), 2), point_side(gaps)), gaps
    if everything.kind == "oriented":  # Its own sides, with the more level one first.
        sides = everything.rotated[:, 2:4]
        angles = everything.rotated[:, 4:]
        return np.where(abs(angles) <= 45, sides, sides[:, ::-1]), None
    return everything.sides, None


def fitted_model(config: str, source: str, *overrides: str) -> DictConfig:
    """A config's `model`, fitted to a set and referring to nothing, for a trainer of your own.

    Pass `train.max_iter` and `dataloader.batch_size` as overrides: some models depend on them.
    """
    cfg = load_config(config, ["data.val_split=None", "data.zoom=1", *overrides])
    set_text(cfg, "data.source", source)
    return DictConfig(resolved(make_plan(cfg).cfg.model), flags={"allow_objects": True})


def fit_model(
    cfg: DictConfig, num_classes: int, channels: int, object_sides: np.ndarray, **facts: Any
) -> None:
    """Fill in the keys of `cfg.data` that the model refers to.

    Each call in `data.fit` gets `sides`, and those of `facts` and of the results before it that
    it has arguments for.
    """
    data = cfg.data
    data.update(num_classes=num_classes, channels=channels, shape=facts.get("shape", "box"))
    for key in ("pixel_mean", "pixel_std"):
        values = list(data[key])
        data[key] = (values + [sum(values) / len(values)] * channels)[:channels]
    _check_model(cfg)
    for name, call in resolved(data.fit).items():
        data.fit[name] = value = _fitted(call, object_sides, facts)
        facts.setdefault(name, value)


def _fitted(call: Any, sides: np.ndarray, facts: dict[str, Any]) -> Any:
    if not isinstance(call, dict):
        return call
    wanted = signature(call["_target_"]).parameters if callable(call.get("_target_")) else ()
    return build(
        call, sides=sides, **{k: v for k, v in facts.items() if k in wanted and k not in call}
    )


def _check_model(cfg: DictConfig) -> None:
    for key in CLASS_COUNTS:
        if (count := OmegaConf.select(cfg, key)) not in (None, cfg.data.num_classes):
            raise SpeckDetError(
                f"{key} is {count}, but the data has {cfg.data.num_classes} class(es). Set it to "
                "'${data.num_classes}'."
            )
    if len(cfg.model.get("pixel_mean") or ()) not in (0, 1, cfg.data.channels):
        raise SpeckDetError(
            f"The model takes {len(cfg.model.pixel_mean)} channels, but the data has "
            f"{cfg.data.channels}. Choose bands with --bands, or give the model's pixel_mean, "
            "pixel_std and first layer as many."
        )


def _check_settings(cfg: DictConfig) -> None:
    train = cfg.train
    loader = cfg.dataloader
    for node, key, least, optional in (
        (train, "max_iter", 1, True),
        (train, "epochs", 1, True),
        (train, "base_iter", 1, True),
        (train, "seed", 0, False),
        (train, "accumulate", 1, False),
        (train, "validations", 1, False),
        (train, "eval_period", 0, True),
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
    train = cfg.train
    loader = cfg.dataloader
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


def _held_out(train_val: TrainValSplit) -> str:
    if not train_val.held_out:
        return ""
    in_both = {sample.path for sample in train_val.train} & {
        sample.path for sample in train_val.val
    }
    objects = sum(len(sample.labels.objects) for sample in train_val.val)
    return f" ({'blocks of ground' if in_both else 'images'} with {objects} objects, held out)"


def _log_fitted(cfg: DictConfig) -> None:
    """Those that are short. The run's record has the rest."""
    texts = (f"{name}={value}".replace(" ", "") for name, value in cfg.data.fit.items())
    if short := [text for text in texts if len(text) < 30]:
        logger.info("Fitted to the data (data.fit): %s", " ".join(short))


def _log_data(dataset: Dataset, train_val: TrainValSplit, wants_validation: bool) -> None:
    objects = sum(len(sample.labels.objects) for sample in train_val.train)
    logger.info(
        "Data: %s labels, as %s; %d training images with %d objects, %d validation images%s; "
        "classes: %s",
        dataset.format,
        KIND_NAMES[dataset.shape],
        len(train_val.train),
        objects,
        len(train_val.val),
        _held_out(train_val),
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
    if wants_validation and not train_val.val:
        logger.warning(
            "The objects are too few or too close together to hold any out, so nothing is "
            "validated."
        )
