"""Cutting an image into overlapping tiles, and merging what is found in them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from speckdet.imagery.scene import Window
from speckdet.structures.detections import Detections

#: Tiles start on multiples of the coarsest stride, so that all share the whole image's grid.
ALIGNMENT = 32
#: Two tiles may see an object's centre on opposite sides of their seam. Each keeps what lies this
#: share of the overlap beyond it, and the repeats are then removed.
SEAM_MARGIN = 1 / 16
SAME_OBJECT_IOU = 0.4


class Tile(NamedTuple):
    window: Window
    #: x0, y0, x1, y1. The cores of all tiles divide the plane, each seam halfway into an overlap.
    core: tuple[float, float, float, float]
    margin: float  # px


class Seams(NamedTuple):
    """What a model's objects need where its tiles meet, in its own px."""

    overlap: int
    point_gap: float


def overlap_for(largest_side: float) -> int:
    """The least overlap at which an object that a tile keeps is whole in that tile."""
    return ALIGNMENT * min(16, math.ceil(largest_side / (1 - 2 * SEAM_MARGIN) / ALIGNMENT))


def plan_tiles(width: int, height: int, size: ArrayLike, overlap: ArrayLike) -> list[Tile]:
    """Tiles of nearly equal size, none over `size` and none padded, row by row.

    `size` and `overlap` are each one number, or one across and one down.
    """
    sizes, overlaps = (np.broadcast_to(value, 2).tolist() for value in (size, overlap))
    margin = SEAM_MARGIN * min(overlaps)
    return [
        Tile(Window(x, y, x_end - x, y_end - y), (left, top, right, bottom), margin)
        for y, y_end, top, bottom in _spans(height, sizes[1], overlaps[1])
        for x, x_end, left, right in _spans(width, sizes[0], overlaps[0])
    ]


def _spans(length: int, size: int, overlap: int) -> list[tuple[int, int, float, float]]:
    """Along one axis: each tile's start and end, and its core's."""
    units = math.ceil((length - overlap) / ALIGNMENT)
    count = 1 if length <= size else math.ceil(units / ((size - overlap) // ALIGNMENT))
    cuts = [ALIGNMENT * (units * i // count) for i in range(1, count)]
    seams = [cut + overlap / 2 for cut in cuts]
    ends = [cut + overlap for cut in cuts]
    return list(zip([0, *cuts], [*ends, length], [-math.inf, *seams], [*seams, math.inf]))


def to_scene(found: Detections, tile: Tile) -> Detections:
    """Move a tile's detections into the image's coordinates, and keep those in its charge."""
    found = found.shift(tile.window.x, tile.window.y)
    return found[_depth(found, tile) >= -tile.margin]


def merge(parts: Sequence[tuple[Tile, Detections]], point_gap: float) -> Detections:
    """Join what `to_scene` kept, best first, without the objects that two tiles both found.

    Two points are one object if they are nearer than about `point_gap` px.
    """
    found = Detections.join([part for _, part in parts])
    order = np.argsort(-found.scores, kind="stable")
    if len(parts) < 2:
        return found[order]
    owners = np.repeat(np.arange(len(parts)), [len(part) for _, part in parts])[order]
    depths = np.concatenate([_depth(part, tile) for tile, part in parts])[order]
    found = found[order]

    # Only boxes that reach a seam's margin can be repeats, and an index pairs them with neighbours.
    sized = found.sized(point_gap * (1 + SAME_OBJECT_IOU) / (1 - SAME_OBJECT_IOU))
    near = np.flatnonzero(depths <= parts[0][0].margin + sized.sides.max(axis=1))
    rows, columns, iou = sized[near].overlaps(sized[near])
    better = near[rows]
    worse = near[columns]
    repeats = (
        (better < worse)
        & (owners[better] != owners[worse])
        & (found.classes[better] == found.classes[worse])
        & (iou > SAME_OBJECT_IOU)
    )
    kept = np.ones(len(found), bool)
    for first, second in sorted(zip(better[repeats].tolist(), worse[repeats].tolist())):
        kept[second] &= not kept[first]
    return found[kept]


def in_parts(
    detect: Callable[[np.ndarray], Detections], pixels: np.ndarray, size: int, seams: Seams
) -> Detections:
    """For one tile that has turned out too much for the network."""
    tiles = plan_tiles(pixels.shape[1], len(pixels), size, seams.overlap)
    found = [(tile, to_scene(detect(pixels[tile.window.slices]), tile)) for tile in tiles]
    return merge(found, seams.point_gap)


def _depth(found: Detections, tile: Tile) -> np.ndarray:
    """How far inside the core each centre lies; negative outside."""
    points = found.centres
    return np.minimum(points - tile.core[:2], tile.core[2:] - points).min(axis=1)
