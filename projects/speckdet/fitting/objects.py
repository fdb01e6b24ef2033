"""Crops, turns and levels fitted to the objects. `sides` is (N, 2): widths and heights in px."""

import numpy as np
from numpy.typing import ArrayLike

#: The share of objects, in percent, that the choices have to suit.
_MOST = 98


def fit_strides(sides: np.ndarray, classes: ArrayLike = 0, large: float = 72) -> list[int]:
    """A second, coarse level costs time, so it is there only for objects over `large` px."""
    return [4, 16] if _length(sides, classes) > large else [4]


def fit_crop_size(sides: np.ndarray, least: int, classes: ArrayLike = 0) -> int:
    """Room for a large object and its surroundings."""
    return int(np.clip(32 * round(1.6 * _length(sides, classes) / 32), least, max(least, 384)))


def fit_batch_size(sides: np.ndarray, least_crop: int, most: int, classes: ArrayLike = 0) -> int:
    """`most` crops of the least size, and fewer of a larger, but at least a quarter as many."""
    halvings = int(np.log2((fit_crop_size(sides, least_crop, classes) / least_crop) ** 2))
    return most >> min(halvings, 2)


def fit_turning(sides: np.ndarray, chance: float, images: int = 1) -> float:
    """`chance`, or 0 if the imagery has an up, as that of a tilted camera has.

    People and posts are then taller than wide in image after image, and learning them upside
    down only costs accuracy. In a few images, objects may line up by accident.
    """
    taller, wider = ((sides[:, a] > 1.1 * sides[:, b]).mean() for a, b in ((1, 0), (0, 1)))
    return 0.0 if images >= 500 and taller - wider > 0.25 else chance


def fit_symmetry(
    sides: np.ndarray, most_classes: int, turning: float, classes: ArrayLike = 0
) -> bool:
    """Whether to learn filters in sets of quarter turns. That leaves a quarter as many different
    ones, which are too few to tell many classes apart.
    """
    return len(np.unique(classes)) <= most_classes and turning > 0


def fit_zoom(
    sides: np.ndarray, least_side: float, classes: ArrayLike = 0, shape: str = "box"
) -> float:
    """Halve the images, up to twice, while the small objects of every class keep this side in px.

    Each halving takes a quarter of the time, and the network sees twice as far around an object.
    """
    sizes = np.sqrt(sides.prod(axis=1))
    owners = np.broadcast_to(classes, len(sides))
    small = min(np.percentile(sizes[owners == k], 100 - _MOST) for k in np.unique(owners))
    return 1.0 if shape == "point" else 0.5 ** int(np.clip(np.log2(small / least_side), 0, 2))


def fit_point_size(sides: np.ndarray) -> float:
    """Where the objects are points, `sides` are those of `point_side`."""
    return round(float(np.median(sides)), 1)


def fit_nms_threshold(
    sides: np.ndarray, boxes: float, points: float, gaps: np.ndarray | None = None
) -> float:
    """Points, which come with their `gaps`, are kept further apart than boxes. But all except the
    closest few of the labelled ones have to pass.
    """
    if gaps is None:
        return boxes
    side = fit_point_size(sides)
    gap = np.percentile(gaps, 100 - _MOST, method="lower")
    shared = np.maximum(side - gap * np.array([0.9, 0.45]), 0).prod()  # At a usual bearing.
    return round(float(np.clip(shared / (2 * side**2 - shared), points, 0.65)), 2)


def _length(sides: np.ndarray, classes: ArrayLike) -> float:
    """Of the largest class, however rare that is."""
    lengths = sides.max(axis=1)
    owners = np.broadcast_to(classes, len(sides))
    return max(float(np.percentile(lengths[owners == k], _MOST)) for k in np.unique(owners))
