"""Scores for people who count: at fixed thresholds and IoU 0.5, with no limit on detections."""

from collections.abc import Sequence

import numpy as np

from speckdet.structures.detections import Detections
from speckdet.structures.labels import ANY_CLASS, Labels

COUNT_KEYS = ("precision", "recall", "F1", "hits", "false_alarms", "misses", "count_error")
_IOU = 0.5


def count_scores(
    truth: Sequence[Labels], found: Sequence[Detections], thresholds: Sequence[float]
) -> dict[str, float | int | None]:
    """Shares are in percent, and None where undefined."""
    hits = alarms = objects = 0
    for labels, detections in zip(truth, found):
        own_hits, own_alarms = _judge(labels, detections.above(thresholds).best_first())
        hits, alarms, objects = hits + own_hits, alarms + own_alarms, objects + len(labels.objects)

    def percent(part: int, whole: int) -> float | None:
        return 100 * part / whole if whole else None

    reported = hits + alarms
    shares = percent(hits, reported), percent(hits, objects), percent(2 * hits, reported + objects)
    return dict(
        zip(
            COUNT_KEYS,
            (*shares, hits, alarms, objects - hits, percent(reported - objects, objects)),
        )
    )


def _judge(labels: Labels, found: Detections) -> tuple[int, int]:
    """The hits and the false alarms, matched as COCO does. `found` is best first."""
    rows, columns, iou = found.overlaps(labels)
    fitting = (found.classes[rows] == labels.classes[columns]) | (
        labels.classes[columns] == ANY_CLASS
    )
    ignored = labels.ignored[columns]
    pairs = np.flatnonzero(fitting & ~ignored & (iou >= _IOU - 1e-9))
    pairs = pairs[np.lexsort((-iou[pairs], rows[pairs]))]
    hit, taken = np.zeros(len(found), bool), set()
    for row, column in zip(rows[pairs].tolist(), columns[pairs].tolist()):
        if not hit[row] and column not in taken:
            hit[row] = True
            taken.add(column)
    shared = iou * (found.areas[rows] + labels.areas[columns]) / (1 + iou)
    excused = hit.copy()
    excused[rows[fitting & ignored & (shared >= _IOU * found.areas[rows])]] = True
    return int(hit.sum()), int((~excused).sum())
