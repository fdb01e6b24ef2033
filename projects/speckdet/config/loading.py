"""Loading LazyConfig files."""

import re
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from detectron2.config import LazyConfig
from detectron2.utils.file_io import PathManager
from omegaconf import DictConfig, OmegaConf

from speckdet.config.detectron2_keys import fill_in, suit_to_boxes
from speckdet.config.overrides import apply_overrides
from speckdet.config.packaged import find_config
from speckdet.errors import SpeckDetError

PARTS = ("model", "data", "dataloader", "optimizer", "lr_multiplier", "train")


def load_config(name: str | Path, overrides: Sequence[str] = ()) -> DictConfig:
    """Load a config by path or packaged name, and apply `key=value` overrides."""
    path = find_config(name)
    if path.suffix != ".py":
        raise SpeckDetError(f"{path} is not a config, which is a LazyConfig file ending in .py.")
    try:
        cfg = _load(path)
    except Exception as error:  # The file is the user's own code, and may raise anything.
        raise SpeckDetError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    if missing := [part for part in PARTS if part not in {*cfg, "data"}]:
        raise SpeckDetError(
            f"{path} does not define {', '.join(missing)}. Start it from a packaged config with "
            '`globals().update(load_config("dcedet/lite"))`.'
        )
    # Parts that the file imported to put into its model would look like settings, and do nothing.
    for key in set(cfg) - set(PARTS):
        del cfg[key]
    fill_in(cfg, _common("base"))
    suit_to_boxes(cfg)
    apply_overrides(cfg, overrides)
    return cfg


def completed(cfg: DictConfig) -> DictConfig:
    """A copy, in which each setting that the config lacks has its default."""
    cfg = deepcopy(cfg)
    fill_in(cfg, _common("base"))
    return cfg


def common(name: str) -> DictConfig:
    """A fresh copy of a file in `speckdet/configs`, for a detector's configs to build on."""
    return deepcopy(_common(name))


@cache
def _common(name: str) -> DictConfig:
    """Shared, so never to be changed. OmegaConf copies each node that is assigned from it."""
    return _load(Path(__file__).parent.parent / "configs" / f"{name}.py")


def _load(path: Path) -> DictConfig:
    PathManager.set_logging(False)  # Its telemetry is broken, and prints a traceback.
    return LazyConfig.load(str(path))


def set_text(cfg: DictConfig, key: str, text: str) -> None:
    """Set a path or a name, in which `${` is just text."""
    OmegaConf.update(cfg, key, literal(text))


def literal(value: Any) -> Any:
    """Plain data with each `${` escaped, so that a config takes it as text."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [literal(item) for item in value]
    if isinstance(value, PathLike):
        return literal(fspath(value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
