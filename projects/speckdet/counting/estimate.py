"""Totals with 95 % intervals, from reviewed windows. docs/counting.md explains the method.

N is the number of windows in the sample, M that of the others reviewed, and K that of classes.
"""

from typing import NamedTuple

import numpy as np

from speckdet.counting.clues import FAINT, FOUND, risk

#: With fewer, the spread of the mistakes is too little known for an interval.
LEAST_WINDOWS = 20
#: Before any window is seen, a unit of each clue is taken to be worth 0 objects, give or take this.
_RATE_SPREADS = np.array([0.3, 0.5, 0.4])
#: The risk of a window with no candidate.
_LEAST_RISK = 0.3
#: Below and above the total, in standard errors. A normal error would take 1.96 for both. But
#: misses come in rare clusters, and a sample that meets none has a low total and a small spread.
_REACH = np.array([[2.05], [2.25]])
#: Below and above: the spread allows for one window that is wrong by so many times its share.
_UNMET = np.array([[0.7], [1.9]])
#: A crowded window holds so many objects. One on empty-looking ground stands for at most so many
#: times the total.
_CROWD = 30
_MOST_UNMET = 6
#: Any model may miss a third of a window's objects. It is blind to those beyond that.
_USUAL_SHORTFALL = 1.5
#: Below and above: a skipped window is wrong by up to so many times what is expected of it.
_SKIPPED_REACH = np.array([[1.0], [2.5]])


class Sample(NamedTuple):
    """The windows that were drawn and reviewed."""

    clues: np.ndarray  # (N, K, 3)
    counts: np.ndarray  # (N, K) the person's; the model's where the window was skipped
    inclusion: np.ndarray  # (N,) how likely each was to be among them
    skipped: np.ndarray  # (N,) bool


class Picks(NamedTuple):
    """The windows that were reviewed, and are no part of the sample."""

    clues: np.ndarray  # (M, K, 3)
    counts: np.ndarray  # (M, K)
    lateness: np.ndarray  # (M,) the share of the sample that was drawn before each


class Fit(NamedTuple):
    """How the person's corrections go with the clues."""

    rates: np.ndarray  # (K, 3) the objects that a unit of each clue adds
    rates_without: np.ndarray  # (N, K, 3) the same, if each window of the sample is left out
    mistakes_per_risk: np.ndarray  # (K,)


class Estimate(NamedTuple):
    """Each array is (K + 1,): the classes, and then all of them together."""

    total: np.ndarray
    low: np.ndarray | None
    high: np.ndarray | None
    model: np.ndarray
    windows: int
    #: How much of the interval's half-width, over all classes, is for skipped windows.
    skipped_margin: float = 0


def fit(sample: Sample) -> Fit:
    """A ridge regression for each class, on the windows that were answered. With no corrections,
    all its rates are 0.
    """
    answered = ~sample.skipped
    clues = sample.clues
    corrections = sample.counts - clues[..., FOUND]
    risks = risk(clues) + _LEAST_RISK
    weighted = np.where(answered[:, None, None], clues / risks[..., None], 0)
    inverse = np.linalg.inv(np.einsum("nkf,nkg->kfg", weighted, clues) + np.diag(_RATE_SPREADS**-2))
    pulls = np.einsum("kfg,nkg->nkf", inverse, weighted)
    rates = (pulls * corrections[..., None]).sum(axis=0)
    leverages = (pulls * clues).sum(axis=2)
    surprises = (corrections - (clues * rates).sum(axis=2)) / (1 - leverages)
    # The 3 and the 2 hold it high until some windows are answered.
    mistakes = (abs(corrections[answered]).sum(axis=0) + 3) / (risks[answered].sum(axis=0) + 2)
    return Fit(rates, rates - pulls * surprises[..., None], mistakes)


def estimate(clues: np.ndarray, sample: Sample, picks: Picks, fit: Fit, whole: bool) -> Estimate:
    """Of some ground, whose (K, 3) `clues` are given. `whole` says that all of it is reviewed.

    For a zone, the sample and the picks hold only what lies in it, and the fit is its visit's.
    """
    count = len(sample.counts)
    model = _with_sum(clues[:, FOUND])
    seen = _with_sum(sample.counts[~sample.skipped].sum(axis=0) + picks.counts.sum(axis=0))
    reviewed = sample.counts.sum(axis=0) + picks.counts.sum(axis=0)
    if whole:
        total = _with_sum(reviewed)
        below, above = _skipped_margins(sample._replace(inclusion=np.ones(count)), fit)
        return Estimate(total, np.maximum(total - below, seen), total + above, model, count)

    rest = _expected(clues - sample.clues.sum(axis=0) - picks.clues.sum(axis=0), fit.rates)
    if count < LEAST_WINDOWS:
        return Estimate(_with_sum(reviewed + np.maximum(rest, 0)), None, None, model, count)
    # A window's residual stands for those of 1 / inclusion - 1 windows that were not drawn.
    residuals = sample.counts - _expected(sample.clues, fit.rates_without)
    rest = _with_sum(np.maximum(rest + (1 / sample.inclusion - 1) @ residuals, 0))
    total = _with_sum(reviewed) + rest
    for_skipped = _skipped_margins(sample, fit)
    below, above = _margins(sample, residuals, rest) + for_skipped
    # What was corrected by hand after a draw may be in the total twice: by itself, and through
    # drawn windows with the same kind of mistake. The interval holds both readings.
    twice = _with_sum(picks.lateness @ (picks.counts - _expected(picks.clues, fit.rates)))
    low = total - below - np.maximum(twice, 0)
    high = total + above - np.minimum(twice, 0)
    return Estimate(total, np.maximum(low, seen), high, model, count, for_skipped[:, -1].mean())


def precision(estimate: Estimate) -> float | None:
    """Half of the interval's width as a share of the total, over all classes."""
    if estimate.low is None or estimate.high is None:
        return None
    return float(estimate.high[-1] - estimate.low[-1]) / 2 / max(float(estimate.total[-1]), 1)


def windows_needed(estimate: Estimate, target: float, left: int) -> int | None:
    """About how many more bring the precision to `target`, when `left` are not yet reviewed.

    It is 0 if that is reached, and also if no number of windows would reach it.
    """
    if (reached := precision(estimate)) is None:
        return None
    # The person goes on skipping as they have, so that part of the interval stays.
    floor = float(estimate.skipped_margin) / max(float(estimate.total[-1]), 1)
    if reached <= target or floor > target or not left:
        return 0
    # The variance falls as 1 / drawn - 1 / all. The interval's allowances for a small sample fall
    # faster, so the power is under 2.
    drawn = estimate.windows
    everything = drawn + left
    ratio = (target - floor) / (reached - floor)
    needed = 1 / (ratio**1.5 * (1 / drawn - 1 / everything) + 1 / everything)
    return min(max(round(needed) - drawn, 1), left)


def _expected(clues: np.ndarray, rates: np.ndarray) -> np.ndarray:
    return clues[..., FOUND] + (clues * rates).sum(axis=-1)


def _margins(sample: Sample, residuals: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """(2, K + 1): how far the interval reaches below and above the total."""
    count = len(residuals)
    weights = np.sqrt(1 - sample.inclusion) / sample.inclusion
    variance = weights**2 @ _with_sum(residuals) ** 2
    # As if one more object had turned up in a window like those that hold objects. Where none was
    # seen, it is any of the sample's.
    objects = _with_sum(sample.counts) + 1 / count
    one_more = np.maximum(weights @ objects / objects.sum(axis=0), 1)
    # A window's share of the total is 1 / count if all are alike, and more for a class that stands
    # in few of them.
    shares = objects / sample.inclusion[:, None]
    usual_share = ((shares / shares.sum(axis=0)) ** 2).sum(axis=0)
    one_window = rest * usual_share / np.sqrt(count * usual_share[-1])
    variances = variance + one_more**2 + (_UNMET * one_window) ** 2
    # A model that is blind to some of the sample's objects may be so to a whole crowd, on ground
    # that looks empty and is seldom drawn.
    crowd = min(_CROWD * weights.max(), _MOST_UNMET * rest[-1])
    variances[1] += (_blind_shares(sample) * crowd) ** 2
    return _REACH * (1 + 2 / count) * np.sqrt(variances)


def _blind_shares(sample: Sample) -> np.ndarray:
    """(K + 1,) of all the sample's objects."""
    signs = sample.clues[..., FOUND] + sample.clues[..., FAINT]
    unexplained = sample.counts - _USUAL_SHORTFALL * signs
    return np.maximum(_with_sum(unexplained), 0).sum(axis=0) / (sample.counts.sum() + 1)


def _skipped_margins(sample: Sample, fit: Fit) -> np.ndarray:
    """(2, K + 1). People skip windows of one kind, so their mistakes add up and don't cancel."""
    answered = ~sample.skipped
    corrections = abs(sample.counts - sample.clues[..., FOUND]) / sample.inclusion[:, None]
    usual = (corrections[answered].sum(axis=0) + 1) / (answered.sum() + 1)
    by_risk = risk(sample.clues) * fit.mistakes_per_risk / sample.inclusion[:, None]
    mistakes = np.maximum(by_risk, usual)[sample.skipped].sum(axis=0)
    # They count by the model, so the total also lacks the correction that their clues call for.
    fitted = (sample.skipped / sample.inclusion) @ (sample.clues * fit.rates).sum(axis=2)
    return _SKIPPED_REACH * _with_sum(mistakes + abs(fitted))


def _with_sum(by_class: np.ndarray) -> np.ndarray:
    return np.concatenate([by_class, by_class.sum(axis=-1, keepdims=True)], axis=-1)
