"""What stands for the model in a review that is started without one."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from speckdet.data.classes import class_key
from speckdet.data.dataset import Sample
from speckdet.errors import SpeckDetError
from speckdet.fitting.statistics import learn_input_spec
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.sources import Source
from speckdet.inference.options import Options
from speckdet.model_files.info import DEFAULT_THRESHOLD, ModelInfo
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import KIND_NAMES, Kind
from speckdet.structures.labels import Labels

#: In px: the least, the usual and the greatest size of an object.
_SMALLEST, _USUAL, _LARGEST = 1, 12, 128
_MOST_CLASSES = 100


class Description(NamedTuple):
    """Of the objects to look for. What is None stays as it is."""

    classes: Sequence[str] | None = None
    shape: Kind | None = None
    object_size: float | None = None


class Blind:
    """A network that finds nothing. Running it shows where the scenes have data."""

    batch_pixels = 0
    threads = 0

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        return [Detections() for _ in tiles]


def untaught_info(sources: Sequence[Source], options: Options) -> ModelInfo:
    """With the bands, the values and the resolution that training would take from the scenes."""
    samples = []
    for source in sources:
        with open_scene(source) as scene:
            samples.append(Sample(scene, 0, "", Labels(), Labels()))
    bands = list(options.bands) if options.bands else None
    (scaling, resolution, *_), _ = learn_input_spec(samples, options, bands)
    return ModelInfo({}, ["object"], scaling, [DEFAULT_THRESHOLD], resolution, 3 * _USUAL, "")


def described(info: ModelInfo, description: Description) -> ModelInfo:
    classes = info.classes if description.classes is None else _checked(description.classes)
    shape = description.shape or info.shape
    if shape not in KIND_NAMES:
        raise SpeckDetError(f"shape is {shape!r}. Pass one of: {', '.join(KIND_NAMES)}.")
    size = usual_side(info) if description.object_size is None else description.object_size
    if not (isinstance(size, Real) and _SMALLEST <= float(size) <= _LARGEST):
        raise SpeckDetError(f"object_size is {size!r}. Pass {_SMALLEST} to {_LARGEST} px.")
    return replace(
        info,
        classes=classes,
        thresholds=[DEFAULT_THRESHOLD] * len(classes),
        shape=shape,
        largest_side=float(size) * (1 if shape == "point" else 3),
    )


def usual_side(info: ModelInfo) -> float:
    """Of a model's objects, in its px, going by the model alone."""
    return info.largest_side if info.shape == "point" else info.largest_side / 3


def _checked(classes: Sequence[str]) -> list[str]:
    classes = [classes] if isinstance(classes, str) else classes
    names = [name.strip() if isinstance(name, str) else "" for name in classes]
    if not (all(names) and 0 < len(names) <= _MOST_CLASSES):
        raise SpeckDetError(f"Give 1 to {_MOST_CLASSES} classes, each with a name.")
    keys = list(map(class_key, names))
    if twice := [name for name, key in zip(names, keys) if keys.count(key) > 1]:
        raise SpeckDetError(f"{twice[0]} and {twice[1]} name the same class. Leave one out.")
    return names
