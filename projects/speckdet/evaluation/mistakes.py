"""Mistakes by kind, with the AP that each costs, after TIDE (Bolya and others, 2020); and the
confusion of classes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from speckdet.evaluation.curves import precision_curves
from speckdet.evaluation.matching import COUNTING
from speckdet.evaluation.verdicts import Verdicts, image_rows
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels

#: The kinds of false alarm. A hit has none of them.
ALARM_KINDS = ("wrong_class", "loose_box", "repeat", "background")
_WRONG_CLASS, _LOOSE_BOX, _REPEAT, _BACKGROUND, _HIT = range(5)
#: From these IoUs on, a detection is on an object, and near it.
_ON = COUNTING.ious[0]
_NEAR = 0.1


def mistakes_by_kind(
    verdicts: Verdicts, thresholds: Sequence[float], match_distance: float
) -> dict[str, dict[str, Any]]:
    """For each kind, its `count` at the thresholds, and its `AP_cost`: the points of AP at IoU 0.5
    that mending only this kind would gain. That is None if there is no object.
    """
    objects = verdicts.objects
    found = _with_kinds(verdicts, match_distance)
    found = found[np.argsort(-found.scores, kind="stable")]
    reported = found.above(thresholds)
    totals = np.bincount(objects.classes, minlength=len(thresholds))
    never_found = objects.fields["found_at"] < 0
    before = _class_aps(found, totals)

    def cost(after: np.ndarray) -> float | None:
        return 100 * float(np.mean((after - before)[totals > 0])) if len(objects) else None

    def misses(is_missed: np.ndarray, alarms: Detections) -> Labels:
        """An object under a loose box or a wrong class has had its mistake."""
        return objects[is_missed & ~np.isin(np.arange(len(objects)), alarms.fields["target"])]

    kinds = {}
    for kind, name in enumerate(ALARM_KINDS):
        mended = _mended(found, kind, objects.classes, never_found)
        count = int((reported.fields["mistake"] == kind).sum())
        kinds[name] = {"count": count, "AP_cost": cost(_class_aps(mended, totals))}
    unseen = np.bincount(misses(never_found, found).classes, minlength=len(totals))
    kinds["miss"] = {
        "count": len(misses(~verdicts.is_found(thresholds), reported)),
        "AP_cost": cost(_class_aps(found, totals - unseen)),
    }
    return kinds


def _with_kinds(verdicts: Verdicts, match_distance: float) -> Detections:
    """With the fields `mistake`, a kind, and `target`: the object that it should hit, or -1."""
    found, objects = verdicts
    alarms = np.flatnonzero(~found.fields["hit"])
    rows, columns, iou = _pairs(found[alarms], objects, match_distance)
    rows = alarms[rows]
    same = found.classes[rows] == objects.classes[columns]
    same_iou, same_object = _closest(rows[same], columns[same], iou[same], len(found))
    other_iou, other_object = _closest(rows[~same], columns[~same], iou[~same], len(found))
    rules = [  # The first that applies: its condition, kind and target.
        (found.fields["hit"], _HIT, -1),
        ((same_iou >= _NEAR) & (same_iou < _ON), _LOOSE_BOX, same_object),
        (other_iou >= _ON, _WRONG_CLASS, other_object),
        (same_iou >= _ON, _REPEAT, -1),
        (other_iou >= _NEAR, _WRONG_CLASS, -1),
    ]
    conditions, kinds, targets = zip(*rules)
    return found.with_fields(
        mistake=np.select(conditions, kinds, _BACKGROUND), target=np.select(conditions, targets, -1)
    )


def _closest(
    rows: np.ndarray, columns: np.ndarray, iou: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` detections, its highest IoU and that object. `iou` falls."""
    paired, first = np.unique(rows, return_index=True)
    best_iou = np.zeros(count)
    best_iou[paired] = iou[first]
    best_object = np.full(count, -1)
    best_object[paired] = columns[first]
    return best_iou, best_object


def _mended(
    found: Detections, kind: int, object_classes: np.ndarray, never_found: np.ndarray
) -> Detections:
    """Of the false alarms of a kind, the best on each object that has no hit becomes its hit. The
    others go. `found` is best first.
    """
    targets = found.fields["target"]
    rows = np.flatnonzero((found.fields["mistake"] == kind) & (targets >= 0))
    rows = rows[never_found[targets[rows]]]
    rows = rows[np.unique(targets[rows], return_index=True)[1]]
    classes = found.classes.copy()
    classes[rows] = object_classes[targets[rows]]
    kinds = found.fields["mistake"].copy()
    kinds[rows] = _HIT
    return found.with_fields(classes=classes, mistake=kinds)[kinds != kind]


def _class_aps(found: Detections, totals: np.ndarray) -> np.ndarray:
    """`found` is best first. A class with no object left to find has 1."""
    order = np.argsort(found.classes, kind="stable")
    hits = np.flatnonzero(found.fields["mistake"][order] == _HIT)
    curves = precision_curves(found.classes[order], hits, np.ones(len(found), bool), totals)
    return np.where(totals > 0, curves.mean(axis=0), 1)


def confusion_matrix(
    verdicts: Verdicts, thresholds: Sequence[float], match_distance: float
) -> np.ndarray:
    """Rows are what was there and columns what was reported, each with the background last.

    A miss under a false alarm of another class is one confusion, not two mistakes.
    """
    background = len(thresholds)
    alarms = verdicts.false_alarms(thresholds)
    misses = verdicts.misses(thresholds)
    rows, columns, iou = _pairs(alarms, misses, match_distance)
    confused = (iou >= _ON) & (alarms.classes[rows] != misses.classes[columns])
    really = np.full(len(alarms), background)
    explained = np.zeros(len(misses), bool)
    for alarm, miss in zip(rows[confused], columns[confused]):
        if not explained[miss] and really[alarm] == background:
            explained[miss] = True
            really[alarm] = misses.classes[miss]

    matrix = np.zeros((background + 1, background + 1), int)
    hits = verdicts.hits(thresholds).classes
    np.add.at(matrix, (hits, hits), 1)
    np.add.at(matrix, (really, alarms.classes), 1)
    np.add.at(matrix[:, background], misses.classes[~explained], 1)
    return matrix


def _pairs(
    found: Detections, objects: Labels, match_distance: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row in each and the IoU, of the pairs in one image that are near, highest IoU first.

    A point is on an object within the match distance, and near it within twice that.
    """
    found_extents = found.sized(2 * match_distance)
    object_extents = objects.sized(2 * match_distance)
    pairs = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for image in np.intersect1d(found.fields["image"], objects.fields["image"]):
        found_rows = image_rows(found, image)
        object_rows = image_rows(objects, image)
        rows, columns, iou = found_extents[found_rows].overlaps(object_extents[object_rows])
        pairs.append((rows + found_rows.start, columns + object_rows.start, iou))
    rows, columns, iou = map(np.concatenate, zip(*pairs))
    if objects.kind == "point":
        apart = np.linalg.norm(found.centres[rows] - objects.centres[columns], axis=1)
        iou = np.interp(apart / match_distance, [0, 1, 2], [1, 0.5, _NEAR], right=0)
    near = np.flatnonzero(iou >= _NEAR)
    near = near[np.argsort(-iou[near], kind="stable")]
    return rows[near], columns[near], iou[near]
