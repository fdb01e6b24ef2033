"""The one way from a config to objects."""

from typing import Any

from detectron2.layers import ShapeSpec
from detectron2.utils.registry import locate
from omegaconf import OmegaConf, SCMode

from speckdet.errors import SpeckDetError


def resolved(node: Any) -> Any:
    """A config node as dicts and lists, with its references filled in."""
    if not OmegaConf.is_config(node):
        return node
    return OmegaConf.to_container(node, resolve=True, structured_config_mode=SCMode.INSTANTIATE)


def build(node: Any, **extra: Any) -> Any:
    """Like Detectron2's `instantiate`, but arguments arrive as plain lists and dicts."""
    node = resolved(node)
    if isinstance(node, list | tuple) and not isinstance(node, ShapeSpec):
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
        return target(**arguments | extra)
    except (TypeError, ValueError, AssertionError, KeyError) as error:
        raise SpeckDetError(
            f"{target.__qualname__} does not accept its settings: {error}. Check the config and "
            "its overrides."
        ) from error
