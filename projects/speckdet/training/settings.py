"""Refusing settings that no run could have, before any time is spent on them."""

from detectron2.utils import comm
from omegaconf import DictConfig, OmegaConf

from speckdet.config.building import resolved
from speckdet.config.detectron2_keys import CLASS_COUNTS
from speckdet.errors import SpeckDetError
from speckdet.words import counted

#: Whole numbers, each with its least value.
_REQUIRED = {"train.seed": 0, "train.accumulate": 1, "train.validations": 1, "train.log_period": 1}
_OPTIONAL = {
    "train.max_iter": 1,
    "train.epochs": 1,
    "train.base_iter": 1,
    "train.eval_period": 0,
    "dataloader.workers": 0,
}


def check_settings(cfg: DictConfig) -> None:
    for key, least in (_REQUIRED | _OPTIONAL).items():
        if key in _REQUIRED or OmegaConf.select(cfg, key) is not None:
            _require_whole_number(cfg, key, least)
    steps = resolved(cfg.train.label_checks)
    if not (isinstance(steps, list) and all(type(step) is int for step in steps)):
        raise SpeckDetError(f"train.label_checks is {steps!r}. List steps, as in [0,50], or [].")
    bands = resolved(cfg.data.bands)
    if bands is not None and not (isinstance(bands, list) and all(type(b) is int for b in bands)):
        raise SpeckDetError(f"data.bands is {bands!r}. List band numbers, as in [1,2,3].")


def check_batch(cfg: DictConfig) -> None:
    """After fitting, since the batch and its crops may follow the data."""
    _require_whole_number(cfg, "dataloader.batch_size", 1)
    _require_whole_number(cfg, "dataloader.crops.size", 32)
    parts = comm.get_world_size() * cfg.train.accumulate
    if cfg.dataloader.batch_size % parts:
        raise SpeckDetError(
            f"A batch of {cfg.dataloader.batch_size} can't be cut into {parts} equal parts "
            "(processes times train.accumulate). Change dataloader.batch_size, or one of those."
        )


def check_thresholds(cfg: DictConfig) -> None:
    for key in ("train.threshold", "train.expected_threshold"):
        value = OmegaConf.select(cfg, key)
        if value is not None and not (type(value) in (int, float) and 0 <= value <= 1):
            raise SpeckDetError(f"{key} is {value!r}. Set it to a score from 0 to 1.")


def check_model(cfg: DictConfig) -> None:
    """Against the numbers of classes and channels in `cfg.data`."""
    for key in CLASS_COUNTS:
        if (count := OmegaConf.select(cfg, key)) not in (None, cfg.data.num_classes):
            raise SpeckDetError(
                f"{key} is {count}, but the data has {counted(cfg.data.num_classes, 'class')}. "
                "Set it to '${data.num_classes}'."
            )
    if len(cfg.model.get("pixel_mean") or ()) not in (0, 1, cfg.data.channels):
        raise SpeckDetError(
            f"The model takes {len(cfg.model.pixel_mean)} channels, but the data has "
            f"{cfg.data.channels}. Choose bands with --bands, or give the model's pixel_mean, "
            "pixel_std and first layer as many."
        )


def _require_whole_number(cfg: DictConfig, key: str, least: int) -> None:
    value = OmegaConf.select(cfg, key)
    if type(value) is not int or value < least:
        raise SpeckDetError(f"{key} is {value!r}. Set it to a whole number, at least {least}.")
