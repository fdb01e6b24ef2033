"""COCO's matching of detections to objects, for upright and oriented boxes, on whole arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speckdet.evaluation.curves import Flat, Matches, precision_curves
from speckdet.structures.detections import Detections
from speckdet.structures.groups import stable_order
from speckdet.structures.labels import Labels
from speckdet.structures.shapes import Shapes
from speckdet.structures.sizes import AREA_RANGES

#: Per image and class.
DETECTION_LIMITS = (1, 100, 1500)
#: Pairs are measured so many at a time, which bounds the memory.
_CHUNK = 2**17


class Protocol(NamedTuple):
    ious: Sequence[float]  # from 0.5 up
    areas: Sequence[tuple[float, float]]
    limits: Sequence[float]


AITOD = Protocol(
    np.linspace(0.5, 0.95, 10).tolist(), [(0, 1e10), *AREA_RANGES.values()], DETECTION_LIMITS
)
COUNTING = Protocol([0.5 - 1e-9], [(0, np.inf)], [np.inf])


def match(
    truth: Sequence[Labels],
    found: Sequence[Detections],
    num_classes: int,
    protocol: Protocol = AITOD,
) -> Matches:
    """Each detection in turn, best first, takes the free object that it overlaps most."""
    flat = Flat.of(truth, found, num_classes, protocol.limits[-1])
    labels = flat.labels
    detections = flat.found
    rows, columns, iou = _pairs(flat, protocol.ious[0])
    areas = (
        detections.areas if detections.kind == "oriented" else detections.xywh[:, 2:].prod(axis=1)
    )
    size = len(protocol.ious), num_classes, len(protocol.areas)
    precision = np.empty((size[0], 101, *size[1:]))
    recall = np.empty((*size, len(protocol.limits)))
    for a, (low, high) in enumerate(protocol.areas):
        wanted = ~labels.ignored & (labels.stated_areas >= low) & (labels.stated_areas <= high)
        objects = np.bincount(labels.classes[wanted], minlength=num_classes)
        # An object that doesn't count is taken only by a detection that has no other.
        pairs = stable_order(2 * rows + ~wanted[columns])
        in_range = (areas >= low) & (areas <= high)
        for t, least in enumerate(protocol.ious):
            pairs = pairs[iou[pairs] >= least]
            taken = _greedy(pairs, rows, columns, len(detections), labels.ignored)
            counts = wanted[columns[taken]]
            counted = in_range.copy()
            counted[rows[taken]] = counts
            hits = taken[counts]
            finders = np.sort(rows[hits])
            precision[t, :, :, a] = precision_curves(detections.classes, finders, counted, objects)
            classes = detections.classes[finders]
            ranks = flat.ranks[finders]
            for m, limit in enumerate(protocol.limits):
                reached = np.bincount(classes[ranks < limit], minlength=num_classes)
                recall[t, :, a, m] = reached / np.where(objects, objects, np.nan)
            if a == t == 0:
                verdicts = flat.verdicts(counted, rows[hits], columns[hits], iou[hits])
    return Matches(precision, recall, *verdicts)


def _pairs(flat: Flat, least: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each detection's row, label and IoU, in the order of its choice. With an ignored region, the
    IoU is the share of the detection that lies in it.

    From an IoU of a half, a box holds the other's centre, so only such pairs are measured.
    """
    labels = flat.labels
    found = flat.found
    near = flat.objects_in(found.boxes), flat.in_regions(labels.boxes)
    rows, columns = (np.concatenate(own) for own in zip(*near))
    iou = np.empty(len(rows))
    for start in range(0, len(rows), _CHUNK):
        part = slice(start, start + _CHUNK)
        iou[part] = _iou(found[rows[part]], labels[columns[part]])
    kept = np.flatnonzero(iou >= least)
    kept = kept[stable_order(rows[kept])]
    torn = np.bincount(rows[kept])[rows[kept]] > 1  # Few detections have a choice to sort.
    own = kept[torn]
    kept[torn] = own[np.lexsort((-columns[own], -iou[own], rows[own]))]
    return rows[kept], columns[kept], iou[kept]


def _iou(found: Shapes, labels: Labels) -> np.ndarray:
    if found.kind == "oriented":
        shared = found.shared_areas(labels)
        own = found.areas
        other = labels.areas
    else:  # By pycocotools' own arithmetic, so that an IoU on a threshold falls on the same side.
        a, a_sides = np.hsplit(found.xywh, 2)
        b, b_sides = np.hsplit(labels.xywh, 2)
        shared = np.maximum(np.minimum(a + a_sides, b + b_sides) - np.maximum(a, b), 0).prod(axis=1)
        own = a_sides.prod(axis=1)
        other = b_sides.prod(axis=1)
    return shared / np.maximum(np.where(labels.ignored, own, own + other - shared), 1e-20)


def _greedy(
    pairs: np.ndarray, rows: np.ndarray, columns: np.ndarray, count: int, shared: np.ndarray
) -> np.ndarray:
    """The pairs that a loop through them would take, where only `shared` labels can be taken twice.

    Each round takes all that come first for both their detection and their label.
    """
    taken = [pairs[:0]]
    first = np.empty(len(shared), int)
    row_is_free = np.ones(count, bool)
    column_is_free = np.ones(len(shared), bool)
    while len(pairs):
        row, column = rows[pairs], columns[pairs]
        first[column[::-1]] = pairs[::-1]
        wins = (np.diff(row, prepend=-1) > 0) & ((first[column] == pairs) | shared[column])
        taken.append(pairs[wins])
        row_is_free[row[wins]] = False
        column_is_free[column[wins]] = shared[column[wins]]
        pairs = pairs[row_is_free[row] & column_is_free[column]]
    return np.concatenate(taken)
