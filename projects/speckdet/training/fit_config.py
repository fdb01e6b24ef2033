"""Step 2 of training: a new config, with every value that follows from the data filled in."""

import logging
import math
from dataclasses import asdict
from typing import Any

import numpy as np
from omegaconf import DictConfig, OmegaConf

from speckdet.config.building import build, resolved
from speckdet.config.loading import completed, literal
from speckdet.data.splits.train_val import fingerprint, image_marks
from speckdet.errors import SpeckDetError
from speckdet.fitting.objects import TrainingObjects
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.view import MAX_ZOOM, MIN_ZOOM, InputSpec
from speckdet.loading.crops import crops_to_cover
from speckdet.model_files.architecture import describe
from speckdet.model_files.info import DEFAULT_THRESHOLD, FLIPS, ModelInfo
from speckdet.training.earlier_run import take_start_sizes
from speckdet.training.mappers import channel_order, enlargement, mapper_of, reads_whole_images
from speckdet.training.prepare_data import TrainingData, prepare_data
from speckdet.training.settings import check_batch, check_model, check_thresholds
from speckdet.training.sources import validation_split

logger = logging.getLogger(__name__)
#: `train.base_iter` is the length of a run on so many images.
BASE_IMAGES = 200


def fit_config(cfg: DictConfig, data: TrainingData) -> DictConfig:
    """`cfg` itself is left as it is."""
    cfg = completed(cfg)
    is_unvalidated = data.split.as_published and not data.val
    cfg.data.val_split = None if is_unvalidated else validation_split(cfg)
    if cfg.train.init_checkpoint:
        take_start_sizes(cfg, data.record)
    objects = TrainingObjects.of(data.train, data.views)
    if reads_whole_images(cfg):
        zoom = enlargement(mapper_of(cfg, "test") or mapper_of(cfg, "train"), data.views)
    else:
        zoom = cfg.data.zoom = _zoom(cfg, objects)
    channels = data.input_spec.scaling.channels
    fit_model(cfg, len(data.dataset.classes), channels, objects.enlarged(zoom))
    order = (data.record or {}).get("channel_order") or channel_order(cfg)
    set_model_input(cfg, data.input_spec._replace(zoom=zoom), order)

    cfg.train.expected_threshold = _fitted(cfg.train.expected_threshold, objects)
    check_thresholds(cfg)
    check_batch(cfg)
    cfg.train.max_iter = _length(cfg, data)
    if OmegaConf.is_dict(cfg.optimizer.get("weight_decay")):  # It follows the length.
        cfg.optimizer.weight_decay = build(cfg.optimizer.weight_decay)
    return cfg


def fit_model(cfg: DictConfig, num_classes: int, channels: int, objects: TrainingObjects) -> None:
    """Fill in, in place, the keys of `cfg.data` that the model refers to."""
    cfg.data.update(num_classes=num_classes, channels=channels, shape=objects.shape)
    for key in ("pixel_mean", "pixel_std"):
        values = list(cfg.data[key])
        cfg.data[key] = (values + [sum(values) / len(values)] * channels)[:channels]
    check_model(cfg)
    for name in cfg.data.fit:  # In order, since a call may refer to an earlier result.
        cfg.data.fit[name] = _fitted(cfg.data.fit[name], objects)


def as_fitted(cfg: DictConfig) -> DictConfig:
    """The config itself if it is fitted. Otherwise its data is read, and a copy is fitted."""
    is_fitted = OmegaConf.select(cfg, "data.model_input") is not None
    return cfg if is_fitted else fit_config(cfg, prepare_data(cfg))


def set_model_input(cfg: DictConfig, input_spec: InputSpec, order: str) -> None:
    values = input_spec._asdict() | {"scaling": asdict(input_spec.scaling), "channel_order": order}
    cfg.data.model_input = literal(values)


def model_input(cfg: DictConfig) -> tuple[InputSpec, str]:
    """What the model of a fitted config needs of an image, and its order of channels."""
    values = resolved(cfg.data.model_input)
    order = values.pop("channel_order")
    return InputSpec(**values | {"scaling": Scaling(**values["scaling"])}), order


def model_info(cfg: DictConfig, data: TrainingData) -> ModelInfo:
    """What the model file of a fitted config holds beside its weights."""
    input_spec, order = model_input(cfg)
    objects = TrainingObjects.of(data.train, data.views).enlarged(input_spec.zoom)
    threshold = cfg.train.threshold or cfg.train.expected_threshold or DEFAULT_THRESHOLD
    return ModelInfo(
        architecture=describe(cfg.model),
        classes=data.dataset.classes,
        scaling=input_spec.scaling,
        thresholds=[threshold] * len(data.dataset.classes),
        resolution=input_spec.resolution,
        largest_side=float(np.percentile(objects.sides.max(axis=1), 99.9)),
        trained_on=fingerprint(data.train),
        training_images=[*image_marks(data.train), *data.inherited.images],
        channel_order=order,
        zoom=input_spec.zoom,
        shape=data.dataset.shape,
        flips=_flips(cfg),
    )


def log_fitted(cfg: DictConfig) -> None:
    """The values that are short. The run's record has the rest."""
    if (zoom := cfg.data.model_input.zoom) != 1:
        why = "as the mapper makes them" if reads_whole_images(cfg) else "data.zoom"
        logger.info("The model works on images at %g times their size (%s).", zoom, why)
    texts = (f"{name}={value}".replace(" ", "") for name, value in cfg.data.fit.items())
    if short := [text for text in texts if len(text) < 30]:
        logger.info("Fitted to the data (data.fit): %s", " ".join(short))


def _flips(cfg: DictConfig) -> list[str]:
    if reads_whole_images(cfg):  # A mapper doesn't say. Detectron2's mirror by default.
        return ["horizontal"]
    augmentation = cfg.dataloader.crops.augmentation
    chances = ("flip_horizontal", "flip_vertical", "transpose")
    return [flip for flip, chance in zip(FLIPS, chances) if augmentation.get(chance)]


def _fitted(setting: Any, objects: TrainingObjects) -> Any:
    return build(setting, objects=objects) if OmegaConf.is_dict(setting) else setting


def _zoom(cfg: DictConfig, objects: TrainingObjects) -> float:
    zoom = _fitted(cfg.data.zoom, objects)
    if not (isinstance(zoom, int | float) and MIN_ZOOM <= zoom <= MAX_ZOOM):
        raise SpeckDetError(f"data.zoom is {zoom!r}. Set it from {MIN_ZOOM} to {MAX_ZOOM}.")
    return zoom


def _length(cfg: DictConfig, data: TrainingData) -> int:
    if cfg.train.max_iter:
        return cfg.train.max_iter
    if cfg.train.epochs:
        return math.ceil(cfg.train.epochs * _epoch_length(cfg, data) / cfg.dataloader.batch_size)
    if cfg.train.base_iter:
        # A handful of scenes may hold as much as hundreds of small images.
        return round(cfg.train.base_iter * max(1, len(data.train) / BASE_IMAGES) ** (1 / 3))
    raise SpeckDetError("The run has no length. Set train.epochs or train.max_iter.")


def _epoch_length(cfg: DictConfig, data: TrainingData) -> int:
    if reads_whole_images(cfg):
        return len(data.train)
    size = cfg.dataloader.crops.size
    return sum(crops_to_cover(view.enlarged(cfg.data.zoom), size) for view in data.views)
