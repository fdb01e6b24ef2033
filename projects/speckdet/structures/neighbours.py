"""Which points lie in which boxes, for millions of each."""

import numpy as np

#: In px: the height of the rows that points are sorted into, and how far from 0 they are told
#: apart.
_ROW = 32
_REACH = 2**20


def points_in_boxes(
    points: np.ndarray, point_groups: np.ndarray, boxes: np.ndarray, box_groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The row of the box and of the point, for each pair of one group. The boxes' rows rise.

    Args:
        points, boxes: (P, 2) and (B, 4). A box's edge, and a hair beyond it, belong to it.
        point_groups, box_groups: Whole numbers from 0, such as the image that each is on.
    """
    if not (len(points) and len(boxes)):
        return np.zeros(0, int), np.zeros(0, int)
    boxes = boxes + np.array([-1e-6, -1e-6, 1e-6, 1e-6])
    x, y = _whole(points).T
    left, top, right, bottom = _whole(boxes).T
    keys = _key(point_groups, y // _ROW, x)
    order = np.argsort(keys)
    keys = keys[order]

    first, last = np.maximum(top, y.min()) // _ROW, np.minimum(bottom, y.max()) // _ROW
    owners, rows = _runs(first, last + 1)
    starts = np.searchsorted(keys, _key(box_groups[owners], rows, left[owners]), "left")
    ends = np.searchsorted(keys, _key(box_groups[owners], rows, right[owners]), "right")
    strips, places = _runs(starts, ends)
    owners = owners[strips]
    found = order[places]
    for axis in (1, 0):
        values = points[found, axis]
        inside = (values >= boxes[owners, axis]) & (values <= boxes[owners, axis + 2])
        owners = owners[inside]
        found = found[inside]
    return owners, found


def _whole(coordinates: np.ndarray) -> np.ndarray:
    return (coordinates.clip(-_REACH, _REACH - 1) + _REACH).astype(np.int64)


def _key(groups: np.ndarray, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
    return (groups * (2 * _REACH // _ROW) + rows) * (2 * _REACH) + x


def _runs(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Starts [5, 1] and ends [7, 4] give the owners [0, 0, 1, 1, 1] and [5, 6, 1, 2, 3]."""
    lengths = np.maximum(ends - starts, 0)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (starts + lengths - lengths.cumsum())[owners]
