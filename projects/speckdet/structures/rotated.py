"""Oriented boxes as rows of (..., 5), in Detectron2's convention for `RotatedBoxes`.

A row is the centre's x and y, the two sides, and the angle in degrees from the x axis to the first
side, counter-clockwise on the screen.
"""

import math
from typing import Any

import numpy as np
import shapely

_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
_RADIANS = math.pi / 180


def length_first(rows: np.ndarray) -> np.ndarray:
    """The same (N, 5) boxes, with the longer side first and the angle from -90 to 90."""
    swap = rows[:, 3] > rows[:, 2]
    sides = np.where(swap[:, None], rows[:, 3:1:-1], rows[:, 2:4])
    angles = rows[:, 4] + 90 * swap
    return np.column_stack([rows[:, :2], sides, angles - 180 * np.floor((angles + 90) / 180)])


def corners(rows: np.ndarray) -> np.ndarray:
    """(N, 4, 2), clockwise on the screen."""
    return rows[:, None, :2] + _SIGNS @ _half_sides(rows)


def bounds(rows: np.ndarray) -> np.ndarray:
    """(N, 4) x0, y0, x1, y1 of the upright box around each."""
    reach = abs(_half_sides(rows)).sum(axis=1)
    return np.hstack([rows[:, :2] - reach, rows[:, :2] + reach])


def transform(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """By a (2, 3) affine matrix. Where that shears a box, it keeps its long axis and its area."""
    linear = matrix[:, :2].T
    return _spanned(rows[:, :2] @ linear + matrix[:, 2], _half_sides(rows) @ linear)


def around(points: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The least rectangle around each run of (P, 2) points. `owners` count the runs from 0."""
    if not len(points):
        return np.zeros((0, 5))
    rectangles = shapely.oriented_envelope(shapely.multipoints(points, indices=owners))
    ring, rows = shapely.get_coordinates(rectangles, return_index=True)
    first = np.searchsorted(rows, np.arange(len(rectangles)))
    last = first + shapely.get_num_coordinates(rectangles) - 1  # One with no area has fewer.
    a, b, c = (ring[np.minimum(first + step, last)] for step in range(3))
    return _spanned((a + c) / 2, np.stack([b - a, c - b], axis=1) / 2)


def _half_sides(rows: np.ndarray) -> np.ndarray:
    """(N, 2, 2): from the centre to the middle of the end, and to that of the flank."""
    cos, sin = np.cos(rows[:, 4] * _RADIANS), np.sin(rows[:, 4] * _RADIANS)
    return np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2) * rows[:, 2:4, None] / 2


def _spanned(centres: np.ndarray, halves: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(halves, axis=2)
    x, y = halves[np.arange(len(halves)), lengths.argmax(axis=1)].T
    length = 2 * lengths.max(axis=1, initial=0)
    width = 4 * abs(np.linalg.det(halves)) / np.maximum(length, 1e-12)
    return length_first(np.column_stack([centres, length, width, -np.arctan2(y, x) / _RADIANS]))


def iou(first: Any, second: Any, xp: Any = np) -> Any:
    """Of rows that broadcast. With torch as `xp`, it has gradients and traces to ONNX."""
    shared = shared_area(first, second, xp)
    both = first[..., 2] * first[..., 3] + second[..., 2] * second[..., 3]
    return shared / (both - shared + 1e-20)


def shared_area(first: Any, second: Any, xp: Any = np) -> Any:
    """Seen from the first box, which is then upright, each edge of the second adds the area under
    its part inside. No case depends on where edges cross, so equal and touching boxes are sound.
    """

    def within(values: Any, limit: Any) -> Any:
        return xp.minimum(xp.maximum(values, -limit), limit)

    angle = first[..., 4] * _RADIANS
    between = (second[..., 4] - first[..., 4]) * _RADIANS
    dx, dy = second[..., 0] - first[..., 0], second[..., 1] - first[..., 1]
    cos, sin = xp.cos(angle), xp.sin(angle)
    x, y = dx * cos - dy * sin, dx * sin + dy * cos
    cos = xp.cos(between)
    sin = xp.sin(between)
    length = second[..., 2]
    width = second[..., 3]
    xs, ys = (
        xp.stack([mid - u - v, mid + u - v, mid + u + v, mid - u + v, mid - u - v], -1)
        for mid, u, v in (
            (x, cos * length / 2, sin * width / 2),
            (y, -sin * length / 2, cos * width / 2),
        )
    )
    right = first[..., 2:3] / 2
    top = first[..., 3:4] / 2
    x0 = xs[..., :4]
    y0 = ys[..., :4]
    run = xs[..., 1:] - xs[..., :4]
    rise = ys[..., 1:] - ys[..., :4]
    start, end = within(x0, right), within(xs[..., 1:], right)
    run = xp.where(run == 0, xp.ones_like(run), run)
    a, b = (y0 + ((edge - x0) / run).clip(0, 1) * rise for edge in (start, end))

    # The mean height from a to b, where all that lies beyond the box counts as on its edge.
    level = abs(b - a) <= top * math.sqrt(xp.finfo(first.dtype).eps)
    low, high = within(a, top), within(b, top)
    beyond = abs(b - high) - abs(a - low)
    sloped = ((high - low) * (high + low) / 2 + top * beyond) / xp.where(
        level, xp.ones_like(a), b - a
    )
    return abs(((end - start) * xp.where(level, (low + high) / 2, sloped)).sum(-1))
