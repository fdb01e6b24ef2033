"""The windows into which a review divides its scenes. W is their number, over all scenes."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
import shapely

OBJECTS_ACROSS = 8
#: In a scene's px.
_LEAST_SIDE = 32
_GREATEST_SIDE = 1024

Bounds = tuple[int, int, int, int]


def window_side(object_side: float) -> int:
    return min(max(round(OBJECTS_ACROSS * object_side), _LEAST_SIDE), _GREATEST_SIDE)


class Grid:
    """Windows of nearly equal size, numbered scene by scene and row by row.

    An object belongs to the window that holds its centre, so each belongs to exactly one.
    """

    def __init__(self, sizes: Sequence[tuple[int, int]], sides: Sequence[int]):
        """For each scene: its width and height, and about how wide its windows are, in px."""
        self.sides = list(sides)
        self._edges = [
            (_edges(width, side), _edges(height, side))
            for (width, height), side in zip(sizes, sides, strict=True)
        ]
        counts = [(len(xs) - 1) * (len(ys) - 1) for xs, ys in self._edges]
        #: Each scene's first window, and then W.
        self.starts = np.cumsum([0, *counts])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def of_scene(self, scene: int) -> slice:
        return slice(int(self.starts[scene]), int(self.starts[scene + 1]))

    def scene_of(self, window: int) -> int:
        return int(self.starts.searchsorted(window, "right")) - 1

    def bounds(self, window: int) -> Bounds:
        scene = self.scene_of(window)
        xs, ys = self._edges[scene]
        row, column = divmod(window - int(self.starts[scene]), len(xs) - 1)
        return int(xs[column]), int(ys[row]), int(xs[column + 1]), int(ys[row + 1])

    def locate(self, scene: int, points: np.ndarray) -> np.ndarray:
        """The window of each of (N, 2) points. One outside the scene has the nearest."""
        xs, ys = self._edges[scene]
        columns = xs[1:-1].searchsorted(points[:, 0], "right")
        rows = ys[1:-1].searchsorted(points[:, 1], "right")
        return self.starts[scene] + rows * (len(xs) - 1) + columns

    def under(self, scene: int, bounds: Sequence[float]) -> np.ndarray:
        """(rows, columns) of the windows that a rectangle touches."""
        across = len(self._edges[scene][0]) - 1
        first, last = self.locate(scene, np.reshape(bounds, (2, 2)))
        down, right = divmod(last - first, across)
        return first + across * np.arange(down + 1)[:, None] + np.arange(right + 1)

    def shares(self, scene: int, area: shapely.Geometry | None) -> np.ndarray:
        """For each of a scene's windows, how much ground of `area` it holds. A square of the
        scene's side has 1, and a window with less than a pixel has 0.
        """
        xs, ys = self._edges[scene]
        pixels = np.outer(np.diff(ys), np.diff(xs)).astype(np.float32)
        if area is not None:
            for row, (top, bottom) in enumerate(pairwise(ys)):
                strip = area.intersection(shapely.box(0, top, xs[-1], bottom))
                shapely.prepare(strip)
                boxes = shapely.box(xs[:-1], top, xs[1:], bottom)
                touched = shapely.intersects(strip, boxes)
                cut = touched & ~shapely.contains(strip, boxes)
                pixels[row, ~touched] = 0
                pixels[row, cut] = shapely.area(shapely.intersection(strip, boxes[cut]))
        pixels[pixels < 1] = 0
        return pixels.ravel() / self.sides[scene] ** 2

    def mean_around(self, values: np.ndarray) -> np.ndarray:
        """(W,) the mean of (W,) values over each window and its eight neighbours."""
        means = []
        for scene, (xs, _) in enumerate(self._edges):
            table = values[self.of_scene(scene)].reshape(-1, len(xs) - 1).astype(np.float64)
            means.append(cv2.blur(table, (3, 3), borderType=cv2.BORDER_CONSTANT).ravel())
        return np.concatenate(means)


def _edges(length: int, side: int) -> np.ndarray:
    count = max(1, round(length / side))
    return length * np.arange(count + 1) // count
