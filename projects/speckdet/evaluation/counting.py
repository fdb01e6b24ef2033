"""Scores for people who count: at fixed thresholds, with no limit on detections."""

from collections.abc import Sequence

import numpy as np

from speckdet.evaluation.matching import COUNTING, match
from speckdet.evaluation.points import hit_distances, match_points
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import MATCH_DISTANCE
from speckdet.structures.labels import Labels

COUNT_KEYS = ("precision", "recall", "F1", "hits", "false_alarms", "misses", "count_error")


def count_scores(
    truth: Sequence[Labels],
    found: Sequence[Detections],
    thresholds: Sequence[float],
    match_distance: float = MATCH_DISTANCE,
) -> dict[str, float | int | None]:
    """Shares are in percent, and None where undefined. A box needs an IoU of 0.5.

    Points also get `position_error`, the root of the hits' mean squared distance in px.
    """
    found = [own.above(thresholds) for own in found]
    extra = {}
    if truth[0].kind == "point":
        matches = match_points(truth, found, len(thresholds), match_distance)
        apart = hit_distances(truth, found, len(thresholds), match_distance)
        extra["position_error"] = float(np.sqrt(np.mean(apart**2))) if len(apart) else None
    else:
        matches = match(truth, found, len(thresholds), COUNTING)
    hits = int((matches.partner >= 0).sum())
    reported = int(matches.counted.sum())
    objects = sum(int((~labels.ignored).sum()) for labels in truth)

    def percent(part: int, whole: int) -> float | None:
        return 100 * part / whole if whole else None

    shares = percent(hits, reported), percent(hits, objects), percent(2 * hits, reported + objects)
    counts = hits, reported - hits, objects - hits, percent(reported - objects, objects)
    return dict(zip(COUNT_KEYS, (*shares, *counts))) | extra
