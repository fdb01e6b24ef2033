"""What a model's candidates say about its mistakes, before anyone has looked.

There are three clues for each class, and each is a sum over candidates:

    FOUND   1 for each at or above the threshold, which makes it the model's count
    SHAKY   for each of those, from 0 at a score of 1 to 1 on the threshold
    FAINT   for each below the threshold, from near 0 to 1 on it
"""

from collections.abc import Sequence

import numpy as np

from speckdet.structures.detections import Detections

FOUND, SHAKY, FAINT = range(3)
#: Candidates are kept from this share of the threshold up. Below it, they are mostly noise.
LOWEST_SHARE = 1 / 3
#: What each clue adds to a window's risk. Even a sure object may be wrong, or hide a second one.
_RISKS = np.array([0.2, 1.0, 1.0])


def clues_of_each(candidates: Detections, thresholds: Sequence[float]) -> np.ndarray:
    """(N, 3)."""
    scores = candidates.scores
    least = np.asarray(thresholds)[candidates.classes]
    found = scores >= least
    shaky = ((1 - scores) / np.maximum(1 - least, 1e-6)) ** 2
    faint = (scores / np.maximum(least, 1e-6)) ** 2
    is_faint = ~found & (scores >= LOWEST_SHARE * least)
    return np.column_stack([found, np.where(found, shaky, 0), np.where(is_faint, faint, 0)])


def clues_by_class(candidates: Detections, thresholds: Sequence[float]) -> np.ndarray:
    """(classes, 3)."""
    columns = clues_of_each(candidates, thresholds).T
    sums = [np.bincount(candidates.classes, column, len(thresholds)) for column in columns]
    return np.array(sums, np.float64).T


def risk(clues: np.ndarray) -> np.ndarray:
    """From (..., 3) clues: a number that grows with the mistakes to be expected."""
    return clues @ _RISKS
