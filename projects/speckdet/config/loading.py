"""Load LazyConfig files, and turn them into plain data."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.config import LazyConfig
from detectron2.utils.file_io import PathManager
from detectron2.utils.registry import locate
from omegaconf import DictConfig, OmegaConf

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
    if missing := [part for part in PARTS if part not in cfg]:
        raise SpeckDetError(
            f"{path} does not define {', '.join(missing)}. Start it from a packaged config with "
            '`globals().update(load_config("dcedet/lite"))`.'
        )
    # Parts that the file imported to put into its model would look like settings, and do nothing.
    cfg = OmegaConf.masked_copy(cfg, list(PARTS))
    apply_overrides(cfg, overrides)
    return cfg


def common(name: str) -> DictConfig:
    """A fresh copy of a file in `speckdet/configs`, for a detector's configs to build on."""
    return _load(Path(__file__).parent.parent / "configs" / f"{name}.py")


def _load(path: Path) -> DictConfig:
    PathManager.set_logging(False)  # Its telemetry is broken, and prints a traceback.
    return LazyConfig.load(str(path))


def resolved(node: Any) -> Any:
    """A config node as dicts and lists, with its references filled in."""
    return OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node


def build(node: Any, **extra: Any) -> Any:
    """Like Detectron2's `instantiate`, but arguments arrive as plain lists and dicts."""
    node = resolved(node)
    if isinstance(node, list | tuple):
        return [build(item) for item in node]
    if not isinstance(node, dict):
        return node
    arguments = {key: build(value) for key, value in node.items() if key != "_target_"}
    if "_target_" not in node:
        return arguments
    target = node["_target_"]
    if isinstance(target, str):  # LazyCall names dataclasses rather than holding them.
        target = locate(target)
    try:
        return target(**arguments, **extra)
    except (TypeError, ValueError, AssertionError, KeyError) as error:
        raise SpeckDetError(
            f"{target.__qualname__} does not accept its settings: {error}. Check the config and "
            "its overrides."
        ) from error


def set_text(cfg: DictConfig, key: str, text: str) -> None:
    """Set a path or a name, in which `${` is just text."""
    OmegaConf.update(cfg, key, literal(text))


def literal(text: str) -> str:
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
