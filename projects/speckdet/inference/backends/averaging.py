"""Showing a network each tile flipped and turned, and averaging what it finds."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from speckdet.inference.backends import Network
from speckdet.model_files.info import ModelInfo
from speckdet.structures.detections import Detections

#: It is low because a 3 px box that moves by a pixel keeps little more.
_SAME_OBJECT_IOU = 0.25


class Turn(NamedTuple):
    """Done in this order, as in training. Together they give all eight flips and quarter turns."""

    horizontal: bool
    vertical: bool
    transpose: bool

    def apply(self, tile: np.ndarray) -> np.ndarray:
        if self.horizontal:
            tile = tile[:, ::-1]
        if self.vertical:
            tile = tile[::-1]
        return np.ascontiguousarray(tile.swapaxes(0, 1) if self.transpose else tile)

    def undo(self, found: Detections, tile: np.ndarray) -> Detections:
        """From the turned tile's pixels to those of `tile`."""
        height, width = tile.shape[:2]
        matrix = np.eye(2, 3)
        if self.horizontal:
            matrix[0] = (-1, 0, width)
        if self.vertical:
            matrix[1] = (0, -1, height)
        return found.transform(matrix[:, [1, 0, 2]] if self.transpose else matrix)


def turns_of(flips: Collection[str]) -> list[Turn]:
    """Every combination of these fields of `Turn`."""
    choices = [(False, True) if name in flips else (False,) for name in Turn._fields]
    return [Turn(*choice) for choice in product(*choices)]


class Averaging:
    """Around a network. It takes only the flips that the model learned from, since a model of
    imagery that has an up finds little upside down.
    """

    def __init__(self, network: Network, info: ModelInfo):
        self._network = network
        self._turns = turns_of(info.flips)
        self._point_side = info.largest_side
        self.batch_pixels = network.batch_pixels
        self.threads = network.threads

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        looks: list[list[Detections]] = [[] for _ in tiles]
        for turn in self._turns:
            # A score under the threshold still counts towards a mean that is over it.
            results = self._network([turn.apply(tile) for tile in tiles], 0.0)
            for of_tile, tile, found in zip(looks, tiles, results):
                of_tile.append(turn.undo(found, tile))
        return [averaged(of_tile, self._point_side) for of_tile in looks]


def averaged(looks: Sequence[Detections], point_side: float) -> Detections:
    """One detection for each object in several looks at one tile, best first.

    Its score is the mean over all looks, with 0 for those that missed it, so the model's threshold
    still suits. Its shape is the mean weighted by score. Other fields are those of the best look.
    """
    found = Detections.join(looks)
    look_numbers = np.repeat(np.arange(len(looks)), [len(look) for look in looks])
    order = np.argsort(-found.scores, kind="stable")
    found = found[order]
    leaders = _leaders(found.sized(point_side), look_numbers[order])
    rows, objects = np.unique(leaders, return_inverse=True)

    geometry = found.geometry
    if found.kind == "oriented":
        geometry = _aligned(geometry, geometry[leaders])
    weights = found.scores + 1e-12
    sums = np.zeros((len(rows), geometry.shape[1]))
    np.add.at(sums, objects, weights[:, None] * geometry)
    means = found[rows].with_geometry(sums / np.bincount(objects, weights)[:, None])
    scores = np.bincount(objects, found.scores) / len(looks)
    return means.with_fields(scores=scores)[np.argsort(-scores, kind="stable")]


def _leaders(found: Detections, look_numbers: np.ndarray) -> np.ndarray:
    """For each of `found`, which are best first, the row of the best detection of its object.

    In turn, each one that is still free takes its best match from every other look.
    """
    better, worse, iou = found.overlaps(found)
    matches = np.flatnonzero(
        (better < worse)
        & (look_numbers[better] != look_numbers[worse])
        & (found.classes[better] == found.classes[worse])
        & (iou > _SAME_OBJECT_IOU)
    )
    fit = iou * found.scores[worse]
    matches = matches[np.lexsort([-fit[matches], better[matches]])]
    leaders = list(range(len(found)))
    taken = set()
    pairs = np.column_stack([better, worse, look_numbers[worse]])[matches]
    for leader, member, look in pairs.tolist():
        are_free = leaders[leader] == leader and leaders[member] == member
        if are_free and (leader, look) not in taken:
            leaders[member] = leader
            taken.add((leader, look))
    return np.array(leaders, int)


def _aligned(rows: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """The same (N, 5) oriented boxes, each written with the angle that is nearest its leader's."""
    quarters = np.round((rows[:, 4:] - leaders[:, 4:]) / 90)
    sides = np.where(quarters % 2, rows[:, 3:1:-1], rows[:, 2:4])
    return np.hstack([rows[:, :2], sides, rows[:, 4:] - 90 * quarters])
