"""Drawing windows at random, with known chances. W is the number of windows."""

from typing import NamedTuple

import numpy as np

#: This share of the draws goes by area alone, so what the model misses everywhere is still met.
_BY_AREA = 0.25
#: Mistakes that are independent would call for a square root, and ones that come in clusters
#: for the risk itself.
_POWER = 0.8
#: Objects stand together, so a window shares its neighbours' risk.
_FROM_NEIGHBOURS = 0.4


def chances(risks: np.ndarray, risks_around: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """(W,) that sum to 1, from each window's risk, the mean around it, and its area."""
    by_area = np.sqrt(areas, dtype=np.float64)
    by_area /= by_area.sum()
    by_risk = np.maximum(risks + _FROM_NEIGHBOURS * risks_around, 0) ** _POWER
    if not by_risk.any():
        return by_area
    return _BY_AREA * by_area + (1 - _BY_AREA) * by_risk / by_risk.sum()


class Draw(NamedTuple):
    """All windows, in an order of which every start is a sample. So a person can go on for as
    long as they like. This is sequential Poisson sampling (Ohlsson, 1998).
    """

    windows: np.ndarray
    chances: np.ndarray
    #: Rising: for each window, a uniform random number over its chance.
    keys: np.ndarray

    def inclusion(self, places: np.ndarray, end: int) -> np.ndarray:
        """How likely the windows at these places were to come before the one at `end`."""
        if end == len(self.keys):
            return np.ones(len(places))
        return np.minimum(1, self.chances[places] * self.keys[end])


def draw(windows: np.ndarray, chances: np.ndarray, rng: np.random.Generator) -> Draw:
    keys = rng.random(len(windows)) / chances
    order = np.argsort(keys)
    return Draw(windows[order], chances[order], keys[order])
