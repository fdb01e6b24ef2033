"""Zoom, crops, turns and levels, fitted to the training objects."""

import numpy as np

from speckdet.fitting.objects import TrainingObjects

#: The share of objects, in percent, that the choices have to suit.
_MOST = 98


def fit_strides(objects: TrainingObjects, large: float = 72) -> list[int]:
    """A second, coarse level costs time, so it is there only for objects over `large` px."""
    return [4, 16] if _length(objects) > large else [4]


def fit_crop_size(objects: TrainingObjects, least: int) -> int:
    """Room for a large object and its surroundings."""
    return int(np.clip(32 * round(1.6 * _length(objects) / 32), least, max(least, 384)))


def fit_batch_size(objects: TrainingObjects, least_crop: int, most: int) -> int:
    """`most` crops of the least size, and fewer of a larger, but at least a quarter as many."""
    halvings = int(np.log2((fit_crop_size(objects, least_crop) / least_crop) ** 2))
    return most >> min(halvings, 2)


def fit_turning(objects: TrainingObjects, chance: float) -> float:
    """`chance`, or 0 if the imagery has an up, as that of a tilted camera has.

    People and posts are then taller than wide in image after image, and learning them upside
    down only costs accuracy. In a few images, objects may line up by accident.
    """
    widths, heights = objects.sides.T
    taller = (heights > 1.1 * widths).mean()
    wider = (widths > 1.1 * heights).mean()
    return 0.0 if objects.images >= 500 and taller - wider > 0.25 else chance


def fit_symmetry(objects: TrainingObjects, most_classes: int, turning: float) -> bool:
    """Whether to learn filters in sets of quarter turns. That leaves a quarter as many different
    ones, which are too few to tell many classes apart.
    """
    return len(np.unique(objects.classes)) <= most_classes and turning > 0


def fit_ending(objects: TrainingObjects, share: float, under: float) -> float:
    """The `share` of a run that is a `PlainEnding`, if most objects are `under` so many px.

    Larger objects gain more from augmentation to the last step.
    """
    return share if np.median(np.sqrt(objects.sides.prod(axis=1))) < under else 0.0


def fit_zoom(objects: TrainingObjects, least_side: float) -> float:
    """Halve the images, up to twice, while the small objects of every class keep this side in px.

    Each halving takes a quarter of the time, and the network sees twice as far around an object.
    """
    if objects.shape == "point":
        return 1.0
    sizes = [np.sqrt(sides.prod(axis=1)) for sides in objects.sides_by_class()]
    small = min(np.percentile(of_class, 100 - _MOST) for of_class in sizes)
    return 0.5 ** int(np.clip(np.log2(small / least_side), 0, 2))


def fit_point_size(objects: TrainingObjects) -> float:
    return round(float(np.median(objects.sides)), 1)


def fit_nms_threshold(objects: TrainingObjects, boxes: float, points: float) -> float:
    """Points are kept further apart than boxes. But all except the closest few of the labelled
    ones have to pass.
    """
    if objects.gaps is None:
        return boxes
    side = fit_point_size(objects)
    gap = np.percentile(objects.gaps, 100 - _MOST, method="lower")
    shared = np.maximum(side - gap * np.array([0.9, 0.45]), 0).prod()  # At a usual bearing.
    return round(float(np.clip(shared / (2 * side**2 - shared), points, 0.65)), 2)


def _length(objects: TrainingObjects) -> float:
    """Of the largest class, however rare that is."""
    return max(float(np.percentile(sides.max(axis=1), _MOST)) for sides in objects.sides_by_class())
