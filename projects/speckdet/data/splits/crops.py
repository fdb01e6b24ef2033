"""Plain images that were cut from one another, or padded, at the same scale.

A crop keeps its objects' places relative to each other. So each object is known by its size and
the ways to its two nearest neighbours, and objects that match vote for how two images overlap.
The pixels there then decide.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from speckdet.data.dataset import Sample
from speckdet.data.splits.near_copies import Alignment, is_same_view, thumbnail, thumbnail_strip
from speckdet.imagery.scene import Window

#: (8, 2, 2): for each of `near_copies.turns`, how a row of x and y is mapped.
_TURNS = np.array(
    [
        Alignment(turn, (0, 0)).to_first(np.eye(2))
        - Alignment(turn, (0, 0)).to_first(np.zeros((1, 2)))
        for turn in range(8)
    ]
)
#: Finding neighbours takes quadratic time, so only so many of an image's objects are used.
_MOST_OBJECTS = 20_000
#: How many scored objects are kept under one key. An orchard has thousands of one.
_MOST_ALIKE = 4
#: How many overlaps are tried for each image. A large scene may have many more, and those with
#: enough votes are tried too.
_CANDIDATES, _ENOUGH_VOTES = 3, 3
#: In px: the most, and the least, of the shared ground that is compared.
_LONGEST_SIDE, _SHORTEST_SIDE = 192, 32
Key = tuple[int, ...]
#: The objects that have each key: the row of the image, and the centre.
Known = dict[Key, list[tuple[int, list[float]]]]


class Overlap(NamedTuple):
    """How the second of two images lies on the first."""

    #: Which of `near_copies.turns` it takes.
    turn: int
    #: Where the second's corner then lies, in the first's pixels.
    shift: tuple[int, int]

    def to_first(self, points: np.ndarray) -> np.ndarray:
        return points @ _TURNS[self.turn] + self.shift

    def to_second(self, points: np.ndarray) -> np.ndarray:
        return (points - self.shift) @ _TURNS[self.turn].T


def likely_overlaps(
    first: Sequence[Sample], second: Sequence[Sample]
) -> Iterator[tuple[int, int, Overlap]]:
    """Rows in each whose labels suggest an overlap. Two maps go by their footprints instead."""
    if all(sample.scene.ground for sample in (*first, *second)):
        return
    known: Known = defaultdict(list)
    for b, sample in enumerate(second):
        centres, ways, sides = _neighbourhoods(sample)
        for key, centre in zip(_keys(ways, sides), centres.tolist()):
            if len(known[key]) < _MOST_ALIKE:
                known[key].append((b, centre))
    for a, sample in enumerate(first):
        for rank, ((b, overlap), count) in enumerate(_votes(sample, known).most_common()):
            is_likely = rank < _CANDIDATES or count >= _ENOUGH_VOTES
            if is_likely and not (sample.scene.ground and second[b].scene.ground):
                yield a, b, overlap


def same_pixels(first: Sample, second: Sample, overlap: Overlap) -> bool:
    """Whether the two have the same texture, around an object that both would show."""
    second_corners = overlap.to_first(np.array([(0, 0), (second.scene.width, second.scene.height)]))
    start = np.maximum(second_corners.min(axis=0), 0)
    end = np.minimum(second_corners.max(axis=0), (first.scene.width, first.scene.height))
    sides = np.minimum(end - start, _LONGEST_SIDE)
    shared = first.labels.objects.centred_in(shapely.box(*start, *end))
    if sides.min() < _SHORTEST_SIDE or not len(shared):
        return False
    corner = np.clip(shared.centres[0] - sides / 2, start, end - sides).round()
    corners = np.array([corner, corner + sides])
    return is_same_view(
        _thumbnail(first, corners), _thumbnail(second, overlap.to_second(corners)), overlap.turn
    )


def _votes(sample: Sample, known: Known) -> Counter[tuple[int, Overlap]]:
    centres, ways, sides = _neighbourhoods(sample)
    votes = Counter[tuple[int, Overlap]]()
    for turn, matrix in enumerate(_TURNS):
        for centre, key in zip(centres, _keys(ways @ matrix.T, sides)):
            for row, other_centre in known.get(key, ()):
                x, y = (centre - other_centre @ matrix).tolist()
                votes[row, Overlap(turn, (round(x), round(y)))] += 1
    return votes


def _neighbourhoods(sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(N, 2) centres, (N, 2, 2) ways to the two nearest others, and (N,) longer sides."""
    objects = sample.labels.objects[:_MOST_OBJECTS]
    if len(objects) < 3:
        return np.zeros((0, 2)), np.zeros((0, 2, 2)), np.zeros(0)
    centres = objects.centres
    places = centres.astype(np.float32)
    _, nearest = cv2.batchDistance(places, places, cv2.CV_32F, normType=cv2.NORM_L2, K=3)
    return (
        centres,
        centres[nearest[:, 1:].astype(int)] - centres[:, None],
        objects.sides.max(axis=1),
    )


def _keys(ways: np.ndarray, sides: np.ndarray) -> Iterator[Key]:
    measures = np.column_stack([ways.reshape(-1, 4), sides])
    # Labels lie on whole and half pixels, so the steps lie between those.
    return map(tuple, np.floor(measures + 0.3).astype(int).tolist())


def _thumbnail(sample: Sample, corners: np.ndarray) -> np.ndarray:
    (x0, y0), (x1, y1) = np.sort(corners, axis=0).round().astype(int).tolist()
    with sample.scene as scene:
        return thumbnail([thumbnail_strip(scene.read(Window(x0, y0, x1 - x0, y1 - y0)))])
