"""Geometry of NumPy boxes: (N, 4) arrays of x0, y0, x1, y1, with pixel edges at whole numbers."""

import numpy as np


def sides(boxes: np.ndarray) -> np.ndarray:
    """(N, 2) widths and heights."""
    return boxes[:, 2:] - boxes[:, :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    return sides(boxes).clip(min=0).prod(axis=1)


def clipped(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    return boxes.clip(0, [width, height, width, height])


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], sides(boxes)])


def from_xywh(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Shared areas of boxes whose leading dimensions broadcast."""
    low = np.maximum(first[..., :2], second[..., :2])
    high = np.minimum(first[..., 2:], second[..., 2:])
    return (high - low).clip(min=0).prod(axis=-1)
