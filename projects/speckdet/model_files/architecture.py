"""A config as JSON, in which `_target_` may only name a known building block."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from inspect import signature
from operator import attrgetter
from typing import Any

from detectron2.layers import ShapeSpec
from detectron2.utils.registry import locate

from speckdet.config.building import resolved
from speckdet.config.packaged import detector_packages
from speckdet.modeling.stock import GroupNorms

Blocks = dict[str, Callable[..., Any]]

_DETECTRON2_BLOCKS = {
    "layers": ["ShapeSpec"],
    "modeling": ["FPN", "GeneralizedRCNN", "ResNet", "RetinaNet", "StandardROIHeads"],
    "modeling.backbone": ["BasicStem", "ResNet.make_default_stages"],
    "modeling.meta_arch.fcos": ["FCOS", "FCOSHead"],
    "modeling.meta_arch.retinanet": ["RetinaNetHead"],
    "modeling.anchor_generator": ["DefaultAnchorGenerator"],
    "modeling.backbone.fpn": ["LastLevelMaxPool", "LastLevelP6P7"],
    "modeling.box_regression": ["Box2BoxTransform"],
    "modeling.matcher": ["Matcher"],
    "modeling.poolers": ["ROIPooler"],
    "modeling.proposal_generator": ["RPN", "StandardRPNHead"],
    "modeling.roi_heads": ["CascadeROIHeads", "FastRCNNConvFCHead", "FastRCNNOutputLayers"],
}


@cache
def building_blocks() -> Blocks:
    """By the names in model files. These leave out the module, so code is free to move."""
    blocks = {
        block_name(f"detectron2.{name}"): attrgetter(name)(import_module(f"detectron2.{module}"))
        for module, names in _DETECTRON2_BLOCKS.items()
        for name in names
    }
    blocks["speckdet.GroupNorms"] = GroupNorms
    for package in map(import_module, detector_packages()):
        names = getattr(package, "__all__", ())
        blocks |= {block_name(f"{package.__name__}.{n}"): getattr(package, n) for n in names}
    return blocks


def describe(node: Any) -> Any:
    """A config node as JSON values."""
    node = resolved(node)
    if isinstance(node, ShapeSpec):
        sizes = {key: getattr(node, key) for key in ("channels", "height", "width", "stride")}
        node = {"_target_": ShapeSpec, **sizes}
    if isinstance(node, dict):
        return {
            key: describe(locate(value) if key == "_target_" and isinstance(value, str) else value)
            for key, value in node.items()
        }
    if isinstance(node, list | tuple):
        return [describe(item) for item in node]
    if callable(node):
        names = (name for name, block in building_blocks().items() if block is node)
        kind = node if hasattr(node, "__qualname__") else type(node)
        return next(names, f"{kind.__module__}.{kind.__qualname__}")
    return node if isinstance(node, str | int | float | None) else str(node)


def revive(description: Any, blocks: Blocks | None = None) -> Any:
    """What `describe` wrote, as a config to `build`. Nothing is imported or called by its name.

    Raises ValueError if a `_target_` is not among `blocks`, by default the building blocks.
    """
    blocks = building_blocks() if blocks is None else blocks
    if isinstance(description, list):
        return [revive(item, blocks) for item in description]
    if not isinstance(description, dict):
        return description
    node = {key: revive(value, blocks) for key, value in description.items()}
    if "_target_" in node:
        if (name := block_name(node["_target_"])) not in blocks:
            shown = str(node["_target_"]).removeprefix("builtins.")  # A config file's classes.
            raise ValueError(f"{shown} is not a known building block")
        node["_target_"] = blocks[name]
    return node


def revive_with_code(description: Any, trusted: Any) -> Any:
    """As `revive`, but a model's resolved config, `trusted`, vouches for the code that it holds."""
    blocks = {block_name(describe(block)): block for block in _blocks_in(trusted)}
    return _with_objects(revive(description, building_blocks() | blocks), trusted)


def _blocks_in(node: Any) -> Iterator[Callable[..., Any]]:
    if isinstance(node, dict):
        if target := node.get("_target_"):
            yield locate(target) if isinstance(target, str) else target
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _blocks_in(child)


def _with_objects(stored: Any, trusted: Any) -> Any:
    """An argument that is itself a class or an object was stored as a mere name."""
    if isinstance(stored, dict) and isinstance(trusted, dict):
        return {key: _with_objects(value, trusted.get(key)) for key, value in stored.items()}
    if isinstance(stored, list) and isinstance(trusted, list) and len(stored) == len(trusted):
        return list(map(_with_objects, stored, trusted))
    is_object = not isinstance(trusted, str | int | float | list | dict | None)
    return trusted if is_object and isinstance(stored, str) else stored


def stored_argument(description: dict[str, Any], path: Sequence[str | int]) -> Any:
    """An argument that a block gained after the file was written has that block's default.

    Raises LookupError if there is no such argument.
    """
    *parents, name = path
    node: Any = description
    for key in parents:
        node = node[key] or {}
    if isinstance(node, list) or name in node:
        return node[name]  # type: ignore[index]
    argument = signature(building_blocks()[block_name(node["_target_"])]).parameters[str(name)]
    if argument.default is argument.empty:
        raise KeyError(name)
    return argument.default


def block_name(target: Any) -> str:
    """A block counts by its package and its own name, since its module may move."""
    parts = str(target).split(".")
    return f"{parts[0]}.{parts[-1]}"
