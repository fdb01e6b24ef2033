"""Geometry of NumPy boxes: (N, 4) arrays of x0, y0, x1, y1, with pixel edges at whole numbers."""

import numpy as np
import shapely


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


def outward(boxes: np.ndarray) -> np.ndarray:
    """Grown to whole pixels."""
    return np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).astype(int)


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row in each, and the IoU, of every pair that touches. An index spares comparing all."""
    rows, columns = shapely.STRtree(shapely.box(*second.T)).query(shapely.box(*first.T))
    a, b = first[rows], second[columns]
    shared = areas(np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])]))
    return rows, columns, shared / np.maximum(areas(a) + areas(b) - shared, 1e-12)
