"""COCO's matching of detections to objects, for upright and oriented boxes, on whole arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speckdet.evaluation.curves import ImageTable, Matches, precision_curves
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
UNCAPPED = AITOD._replace(limits=(*DETECTION_LIMITS[:-1], np.inf))
COUNTING = Protocol([0.5 - 1e-9], [(0, np.inf)], [np.inf])


def match(
    truth: Sequence[Labels],
    found: Sequence[Detections],
    num_classes: int,
    protocol: Protocol = AITOD,
) -> Matches:
    """Each detection in turn, best first, takes the free object that it overlaps most."""
    table = ImageTable.of(truth, found, num_classes, protocol.limits[-1])
    labels = table.labels
    detections = table.found
    rows, columns, iou = _pairs(table, protocol.ious[0])
    areas = (
        detections.areas if detections.kind == "oriented" else detections.xywh[:, 2:].prod(axis=1)
    )
    size = len(protocol.ious), num_classes, len(protocol.areas)
    precision = np.empty((size[0], 101, *size[1:]))
    recall = np.empty((*size, len(protocol.limits)))
    for a, (low, high) in enumerate(protocol.areas):
        is_scored = ~labels.ignored & (labels.stated_areas >= low) & (labels.stated_areas <= high)
        objects = np.bincount(labels.classes[is_scored], minlength=num_classes)
        # An object that doesn't count is taken only by a detection that has no other.
        pairs = stable_order(2 * rows + ~is_scored[columns])
        in_range = (areas >= low) & (areas <= high)
        for t, least in enumerate(protocol.ious):
            pairs = pairs[iou[pairs] >= least]
            taken = _greedy(pairs, rows, columns, len(detections), labels.ignored)
            is_hit = is_scored[columns[taken]]
            counted = in_range.copy()
            counted[rows[taken]] = is_hit
            hits = taken[is_hit]
            hit_rows = np.sort(rows[hits])
            precision[t, :, :, a] = precision_curves(detections.classes, hit_rows, counted, objects)
            classes = detections.classes[hit_rows]
            ranks = table.ranks[hit_rows]
            for m, limit in enumerate(protocol.limits):
                reached = np.bincount(classes[ranks < limit], minlength=num_classes)
                recall[t, :, a, m] = reached / np.where(objects, objects, np.nan)
            if a == t == 0:
                at_half_iou = table.in_given_order(counted, rows[hits], columns[hits], iou[hits])
    return Matches(precision, recall, *at_half_iou)


def _pairs(table: ImageTable, least: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each detection's row, label and IoU, in the order of its choice. With an ignored region, the
    IoU is the share of the detection that lies in it.

    From an IoU of a half, a box holds the other's centre, so only such pairs are measured.
    """
    labels = table.labels
    found = table.found
    rows, columns = np.hstack([table.objects_in(found.boxes), table.in_regions(labels.boxes)])
    iou = np.empty(len(rows))
    for start in range(0, len(rows), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        iou[chunk] = _iou(found[rows[chunk]], labels[columns[chunk]])
    kept = np.flatnonzero(iou >= least)
    kept = kept[stable_order(rows[kept])]
    has_choice = np.bincount(rows[kept])[rows[kept]] > 1  # Few have, so few pairs are sorted.
    choices = kept[has_choice]
    kept[has_choice] = choices[np.lexsort((-columns[choices], -iou[choices], rows[choices]))]
    return rows[kept], columns[kept], iou[kept]


def _iou(found: Shapes, labels: Labels) -> np.ndarray:
    if found.kind == "oriented":
        shared = found.shared_areas(labels)
        found_areas = found.areas
        label_areas = labels.areas
    else:  # By pycocotools' own arithmetic, so that an IoU on a threshold falls on the same side.
        a, a_sides = np.hsplit(found.xywh, 2)
        b, b_sides = np.hsplit(labels.xywh, 2)
        shared = np.maximum(np.minimum(a + a_sides, b + b_sides) - np.maximum(a, b), 0).prod(axis=1)
        found_areas = a_sides.prod(axis=1)
        label_areas = b_sides.prod(axis=1)
    union = np.where(labels.ignored, found_areas, found_areas + label_areas - shared)
    return shared / np.maximum(union, 1e-20)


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
        row = rows[pairs]
        column = columns[pairs]
        first[column[::-1]] = pairs[::-1]
        wins = (np.diff(row, prepend=-1) > 0) & ((first[column] == pairs) | shared[column])
        taken.append(pairs[wins])
        row_is_free[row[wins]] = False
        column_is_free[column[wins]] = shared[column[wins]]
        pairs = pairs[row_is_free[row] & column_is_free[column]]
    return np.concatenate(taken)
