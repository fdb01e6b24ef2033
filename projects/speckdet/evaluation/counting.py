"""Scores for people who count: at fixed thresholds, with no limit on detections."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from speckdet.evaluation.points import hit_distances
from speckdet.evaluation.verdicts import judge
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import MATCH_DISTANCE
from speckdet.structures.labels import Labels


def count_scores(
    truth: Sequence[Labels],
    found: Sequence[Detections],
    thresholds: Sequence[float],
    match_distance: float = MATCH_DISTANCE,
) -> dict[str, Any]:
    """The `count_figures` of all classes together. A box needs an IoU of 0.5.

    Points also get `position_error`, the root of the hits' mean squared distance in px.
    """
    found = [detections.above(thresholds) for detections in found]
    verdicts = judge(truth, found, len(thresholds), match_distance)
    hits = len(verdicts.hits(thresholds))
    scores = count_figures(hits, len(verdicts.found) - hits, len(verdicts.objects) - hits)
    if truth[0].kind == "point":
        apart = hit_distances(truth, found, len(thresholds), match_distance)
        scores["position_error"] = float(np.sqrt(np.mean(apart**2))) if len(apart) else None
    return scores


def count_figures(hits: int, false_alarms: int, misses: int) -> dict[str, Any]:
    """Shares are in percent, and None where undefined."""
    reported = hits + false_alarms
    objects = hits + misses
    return {
        "precision": _percent(hits, reported),
        "recall": _percent(hits, objects),
        "F1": _percent(2 * hits, reported + objects),
        "hits": hits,
        "false_alarms": false_alarms,
        "misses": misses,
        "count_error": _percent(reported - objects, objects),
    }


def _percent(count: int, total: int) -> float | None:
    return 100 * count / total if total else None
