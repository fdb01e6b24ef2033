"""A batch of crops as a few arrays, and from those the inputs of a Detectron2 model."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.structures import Instances

from speckdet.imagery.radiometry.scaling import in_order
from speckdet.loading.cutting import Crop
from speckdet.modeling.inputs import shape_field
from speckdet.structures.labels import Labels

#: Deep imagery travels in 16 bits, as so many steps for each of a model's levels of 0 to 255.
_STEPS = 32
_FOR_SCORING = ("ignored", "stated_areas")


class Packed(NamedTuple):
    """All of a batch but its pixels, which lie one crop after the other in a flat array."""

    shapes: list[tuple[int, ...]]
    counts: list[int]  # of objects
    columns: dict[str, np.ndarray]  # of all objects: "geometry", and each numeric field

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))


def pack(crops: Iterable[Crop], channel_order: str, pixels: np.ndarray) -> Packed:
    """Into `pixels`, which are uint8, or int16 for deep imagery."""
    shapes = []
    labels = []
    start = 0
    for crop in crops:
        values = in_order(crop.pixels, channel_order)
        if pixels.dtype != np.uint8:
            values = np.rint(values * np.float32(_STEPS)).clip(-(2**15), 2**15 - 1)
        pixels[start : start + values.size].reshape(values.shape)[:] = values
        start += values.size
        shapes.append(values.shape)
        labels.append(crop.labels)
    objects = Labels.join(labels)
    columns = {
        name: column
        for name, column in objects.fields.items()
        if name not in _FOR_SCORING and column.dtype.kind in "biuf"
    }
    columns["geometry"] = objects.geometry.astype(np.float32)
    return Packed(shapes, list(map(len, labels)), columns)


def unpack(
    packed: Packed, pixels: torch.Tensor, columns: dict[str, torch.Tensor]
) -> list[dict[str, Any]]:
    """On whichever device the tensors are. Each field of the labels becomes a `gt_` field."""
    if pixels.dtype != torch.uint8:
        pixels = pixels / _STEPS
    images = pixels.split(list(map(math.prod, packed.shapes)))
    parts = {name: column.split(packed.counts) for name, column in columns.items()}
    batch = []
    for number, (shape, image, rows) in enumerate(
        zip(packed.shapes, images, parts.pop("geometry"))
    ):
        fields = {f"gt_{name}": column[number] for name, column in parts.items()}
        instances = Instances(shape[:2], **shape_field("gt", rows), **fields)
        batch.append({"image": image.view(shape).permute(2, 0, 1), "instances": instances})
    return batch
