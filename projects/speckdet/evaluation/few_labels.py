"""Thresholds for a model that has few validation objects, or none.

The best threshold of a handful of objects is mostly chance. A detector's scores mean much the same
from run to run, so the threshold that it usually needs is the better guess, and validation moves it
further the more objects it has.
"""

from collections.abc import Sequence

import numpy as np

from speckdet.evaluation.scoring import Evaluation
from speckdet.evaluation.thresholds import best_thresholds
from speckdet.fitting.objects import TrainingObjects

#: So many validation objects of a class choose its threshold alone.
PLENTY = 150
#: Beside plenty of others, a rare class gets by with about this share of that.
_RARE_SHARE = 0.1


def expected_threshold(
    objects: TrainingObjects, counts: Sequence[int], scores: Sequence[float]
) -> float:
    """A model that had fewer examples is less sure of unseen objects. With each of `counts`
    training objects it needs that one of `scores`, and in between the logarithm counts.
    """
    return round(float(np.interp(np.log(len(objects.sides)), np.log(counts), scores)), 3)


def choose_thresholds(validation: Evaluation, expected: float | None) -> list[float]:
    """For each class, between the `expected` threshold and its best one on `validation`.

    Where nothing is known of a detector's scores, `expected` is None and validation decides.
    """
    best = best_thresholds(validation)
    if expected is None:
        return best.tolist()
    rankings = validation.uncapped.rankings
    objects = sum(ranking.objects for ranking in rankings)
    evidence = np.array([ranking.objects if ranking.ious.any() else 0 for ranking in rankings])
    lacking = np.maximum(PLENTY - objects, _RARE_SHARE * (PLENTY - evidence)).clip(min=0)
    return (expected + (best - expected) * evidence / (evidence + lacking)).tolist()
