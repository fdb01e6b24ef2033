"""The score from which on a class is reported."""

import numpy as np

from speckdet.evaluation.scoring import Evaluation, Ranking
from speckdet.model_files.info import DEFAULT_THRESHOLD

#: F1 is nearly level around its best, where the count is often a tenth too low. So a count that is
#: off by some share takes this much of that share from a threshold's F1.
COUNT_WEIGHT = 0.25


def best_thresholds(evaluation: Evaluation) -> np.ndarray:
    """For each class, the score from which on it has a good F1 and about the right count."""
    return np.array([_best_cut(ranking) for ranking in evaluation.uncapped.rankings], float)


def _best_cut(ranking: Ranking) -> float:
    """Halfway from the weakest detection that is best kept to the next. Any score between them
    does as well on these images, and the middle does best on others.
    """
    hits = ranking.ious > 0
    if not hits.any():
        return DEFAULT_THRESHOLD
    objects = ranking.objects
    scores = np.append(ranking.scores, 0)
    reported = np.arange(1, len(hits) + 1)
    f1 = 2 * hits.cumsum() / (reported + objects)
    merit = f1 * (1 - COUNT_WEIGHT * np.minimum(abs(reported - objects) / objects, 1))
    last = np.where(np.diff(scores) < 0, merit, -1).argmax()  # No threshold parts equal scores.
    return (scores[last] + scores[last + 1]) / 2
