"""Starting from an earlier model, with all of it that suits the new classes and bands."""

import logging
from collections import Counter
from collections.abc import Sequence

import torch
from torch import nn

from speckdet.data.classes import class_key
from speckdet.errors import SpeckDetError
from speckdet.model_files.detectron2_weights import read_weights
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import is_detectron2s
from speckdet.model_files.model_file import load_weights, read_model
from speckdet.modeling.class_layers import ClassRows, class_layers
from speckdet.training.starting_weights import for_bands
from speckdet.words import counted

logger = logging.getLogger(__name__)


def fine_tune(model: nn.Module, info: ModelInfo, source: str) -> None:
    """Only what depends on new classes, bands or a new shape starts afresh."""
    if is_detectron2s(source):
        return _start_from_detectron2s(model, source)
    weights, old = read_model(source)
    current = model.state_dict()
    strides = [(m.architecture.get("backbone") or {}).get("strides") for m in (old, info)]
    if levels_differ := all(strides) and strides[0] != strides[1]:
        logger.info(
            "Its outputs had strides %s, and now have %s. New layers start afresh.", *strides
        )
    layers = class_layers(model, len(info.classes))
    earlier = _earlier_classes(old.classes, info.classes)
    outputs_differ = len(old.classes) != len(info.classes) or old.shape != info.shape
    for name in [name for name in current if name in weights]:
        before, after = weights[name].shape, current[name].shape
        rows = layers.get(name.rpartition(".")[0])
        # A layer that keeps its size for another number of classes serves them all alike.
        is_shared = (
            before == after and len(old.classes) != len(info.classes) and old.shape == info.shape
        )
        if rows and before[1:] == after[1:] and not is_shared:
            weights[name] = _by_class(weights[name], current[name], rows, len(old.classes), earlier)
        elif before == after:
            continue
        elif before[:1] + before[2:] == after[:1] + after[2:] and before[1] == old.scaling.channels:
            weights[name] = for_bands(weights[name], after[1])
            logger.info("Adapted %s from %s to %d.", name, counted(before[1], "band"), after[1])
        elif before[1:] == after[1:] and outputs_differ:
            weights[name] = current[name]
            logger.info("%s starts afresh, since the classes or the shape differ.", name)
    if levels_differ:
        weights = {name: weights.get(name, tensor) for name, tensor in current.items()}
    load_weights(model, weights, source)
    origins = [
        f"{name} starts afresh" if number is None else f"{name} goes on from {old.classes[number]}"
        for name, number in zip(info.classes, earlier)
    ]
    logger.info("Kept the weights of %s: %s.", source, ", ".join(origins))


def _earlier_classes(old: Sequence[str], new: Sequence[str]) -> list[int | None]:
    """For each new class, the number of the old one of its name. If one name has gone and one has
    come, they are taken to be the same class, renamed.
    """
    numbers = {class_key(name): number for number, name in enumerate(old)}
    earlier = [numbers.get(class_key(name)) for name in new]
    gone = [number for number in range(len(old)) if number not in earlier]
    if len(gone) == earlier.count(None) == 1:
        return [gone[0] if number is None else number for number in earlier]
    return earlier


def _by_class(
    old: torch.Tensor,
    fresh: torch.Tensor,
    rows: ClassRows,
    old_classes: int,
    earlier: Sequence[int | None],
) -> torch.Tensor:
    """`fresh`, with each row that `old` has for the same purpose."""
    old_shared, *of_old_class, old_background = rows.split(old, old_classes)
    shared, *of_class, _ = rows.split(fresh, len(earlier))
    parts = [
        old_shared if old_shared.shape == shared.shape else shared,
        *(new if k is None else of_old_class[k] for new, k in zip(of_class, earlier)),
        old_background,
    ]
    return torch.cat(parts, dim=1).flatten(0, 1)


def _start_from_detectron2s(model: nn.Module, source: str) -> None:
    """As Detectron2 does, with whatever fits."""
    current = model.state_dict()
    weights = read_weights(source).named_as(current)
    fitting = {n: t for n, t in weights.items() if n in current and t.shape == current[n].shape}
    if not fitting:
        raise SpeckDetError(
            f"None of the {len(weights)} tensors in {source} fits the model. Use weights of the "
            "same architecture."
        )
    model.load_state_dict(current | fitting)
    logger.info("Loaded %d of the model's %d tensors from %s.", len(fitting), len(current), source)
    for what, names in (
        ("Of another shape, so not loaded", (weights.keys() & current.keys()) - fitting.keys()),
        ("Not in the file", current.keys() - weights.keys()),
        ("Not in the model", weights.keys() - current.keys()),
    ):
        if parts := Counter(".".join(name.split(".")[:-1][:3]) or name for name in sorted(names)):
            logger.info("%s: %s.", what, ", ".join(f"{p} ({n})" for p, n in parts.items()))
