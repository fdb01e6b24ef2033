"""The estimate, on made-up ground whose true count is known."""

import numpy as np
import pytest

from speckdet.counting.clues import risk
from speckdet.counting.estimate import Picks, Sample, estimate, fit, precision, windows_needed
from speckdet.counting.sample import chances, draw

NO_PICKS = Picks(np.zeros((0, 1, 3)), np.zeros((0, 1)), np.zeros(0))


def ground(busy=0.5, missed=0.2, unseen=0.0, windows=1500):
    """Each window's clues and true count. `unseen` objects leave the model no clue at all."""
    rng = np.random.default_rng(0)
    density = rng.gamma(1.5, 3, windows) * (rng.random(windows) < busy)
    hits = rng.poisson(density * (1 - missed))
    misses = rng.poisson(density * missed)
    false = rng.poisson(0.08 * density)
    faint = 0.5 * rng.binomial(misses, 0.7) + 0.3 * rng.poisson(0.1 + 0.2 * density)
    clues = np.column_stack([hits + false, 0.2 * hits + 0.7 * false, faint])
    return clues[:, None], (hits + misses + rng.poisson(unseen, windows))[:, None]


def sample_of(clues, counts, size, seed, skips=lambda counts: counts < 0):
    risks = risk(clues).sum(axis=1)
    chance = chances(risks, 0 * risks, np.ones(len(risks)))
    order = draw(np.arange(len(risks)), chance, np.random.default_rng(seed))
    windows = order.windows[:size]
    skipped = skips(counts[windows, 0])
    answers = np.where(skipped[:, None], clues[windows, :, 0], counts[windows])
    return Sample(clues[windows], answers, order.inclusion(np.arange(size), size), skipped)


def estimated(clues, sample, picks=NO_PICKS):
    return estimate(clues.sum(axis=0), sample, picks, fit(sample), whole=False)


def repeated(clues, counts, size, **options):
    """Totals, lows and highs."""
    samples = (sample_of(clues, counts, size, seed, **options) for seed in range(300))
    return np.array([estimated(clues, sample)[:3] for sample in samples])[..., -1].T


@pytest.mark.parametrize("options", [{}, {"missed": 0.5}, {"busy": 0.05}, {"unseen": 1.0}], ids=str)
def test_it_is_unbiased_and_its_interval_is_neither_too_narrow_nor_too_wide(options):
    clues, counts = ground(**options)
    truth = counts.sum()
    totals, lows, highs = repeated(clues, counts, 60)
    error = np.sqrt(np.mean((totals - truth) ** 2))
    assert abs(totals.mean() - truth) < 3 * error / np.sqrt(len(totals))
    assert np.mean((lows <= truth) & (truth <= highs)) >= 0.92
    assert np.mean(highs - lows) / 2 < 3.3 * error


def test_the_interval_allows_for_crowds_that_a_partly_blind_model_leaves_no_sign_of():
    """Most samples meet none of them. With no allowance, it would hold 41 % of the time."""
    clues, counts = ground(busy=0.05)
    clues[::2] *= 0.1
    counts[np.flatnonzero(counts[:, 0] == 0)[:6]] = 25
    _, lows, highs = repeated(clues, counts, 60)
    assert np.mean((lows <= counts.sum()) & (counts.sum() <= highs)) >= 0.85


def test_each_window_is_drawn_as_often_as_it_is_said_to_be():
    """So the weights of a sample add up to 1 for each window, on average."""
    chance = chances(np.array([0, 0, 1, 1, 2, 5, 9, 40.0]), np.zeros(8), np.ones(8))
    rng = np.random.default_rng(0)
    weights = np.zeros(8)
    for _ in range(6000):
        order = draw(np.arange(8), chance, rng)
        weights[order.windows[:4]] += 1 / order.inclusion(np.arange(4), 4)
    np.testing.assert_allclose(weights / 6000, 1, atol=0.12)


def test_leaving_a_window_out_of_the_fit_is_fitting_without_it():
    sample = sample_of(*ground(), 25, seed=0)
    for row in range(25):
        others = Sample(*(np.delete(column, row, axis=0) for column in sample))
        np.testing.assert_allclose(fit(sample).rates_without[row], fit(others).rates, atol=1e-9)


def test_with_no_corrections_it_is_the_models_count_and_still_has_a_width():
    clues, _ = ground()
    result = estimated(clues, sample_of(clues, clues[..., 0], 30, seed=0))
    assert result.total == pytest.approx(clues[..., 0].sum())
    assert result.low[0] < result.total[0] < result.high[0]


def test_seeing_nothing_in_a_few_windows_rules_out_little():
    """With 60 objects in 1,500 windows, three samples in ten meet none."""
    clues = np.zeros((1500, 1, 3))
    result = estimated(clues, sample_of(clues, np.zeros((1500, 1)), 30, seed=0))
    assert result.total[0] == result.low[0] == 0 and result.high[0] > 60


def test_the_interval_holds_when_the_crowded_windows_are_skipped():
    clues, counts = ground(missed=0.4)
    totals, lows, highs = repeated(clues, counts, 40, skips=lambda counts: counts > 11)
    assert totals.mean() < 0.95 * counts.sum()
    assert np.mean((lows <= counts.sum()) & (counts.sum() <= highs)) >= 0.92


def test_a_skipped_window_is_no_part_of_the_fit():
    sample = sample_of(*ground(missed=0.4), 40, seed=0, skips=lambda counts: counts > 8)
    answered = Sample(*(column[~sample.skipped] for column in sample))
    assert sample.skipped.any()
    np.testing.assert_allclose(fit(sample).rates, fit(answered).rates)


def test_the_interval_holds_when_the_skipped_windows_are_those_with_most_misses():
    clues, counts = ground(missed=0.2)
    crowded = counts[:, 0] > 8
    clues[crowded] *= 0.5
    _, lows, highs = repeated(clues, counts, 60, skips=lambda counts: counts > 12)
    assert np.mean((lows <= counts.sum()) & (counts.sum() <= highs)) >= 0.92


def test_the_interval_holds_when_all_other_mistakes_are_then_corrected_by_hand():
    clues, counts = ground(unseen=1.0)
    clues[:, 0, 2] += np.arange(len(clues)) * 1e-9  # It tells the windows apart.
    sample = sample_of(clues, counts, 40, seed=0)
    picked = (counts[:, 0] > clues[:, 0, 0]) & ~np.isin(clues[:, 0, 2], sample.clues[:, 0, 2])
    result = estimated(clues, sample, Picks(clues[picked], counts[picked], np.ones(picked.sum())))
    assert result.total[0] > 1.1 * counts.sum() and result.low[0] <= counts.sum()


def test_the_windows_needed_bring_about_that_precision():
    clues, counts = ground()
    reached = []
    for seed in range(30):
        more = windows_needed(estimated(clues, sample_of(clues, counts, 40, seed)), 0.07, 1460)
        reached.append(precision(estimated(clues, sample_of(clues, counts, 40 + more, seed))))
    assert np.median(reached) == pytest.approx(0.07, rel=0.2)


def test_the_windows_needed_allow_for_skipping_that_goes_on():
    clues, counts = ground()

    def after(size, seed):
        return estimated(clues, sample_of(clues, counts, size, seed, lambda counts: counts > 13))

    floor = precision(after(1200, 0))
    starts = [after(60, seed) for seed in range(30)]
    assert np.median([windows_needed(start, floor / 3, 1440) for start in starts]) == 0
    more = [windows_needed(start, floor + 0.03, 1440) for start in starts]
    reached = [precision(after(60 + count, seed)) for seed, count in enumerate(more) if count]
    assert np.median(reached) == pytest.approx(floor + 0.03, rel=0.2)
