import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speckdet.evaluation.counting import count_figures
from speckdet.evaluation.intervals import (
    WIDEST_INTERVAL,
    Outcomes,
    caution,
    intervals,
    objects_needed,
)
from speckdet.evaluation.scoring import score
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels


def clustered(rng, images):
    """A tally of images that differ widely in how many objects they have, and how hard."""
    objects = 1 + rng.lognormal(2, 1, images).astype(int)
    hits = rng.binomial(objects, rng.beta(4, 1.5, images))
    return np.column_stack([hits, rng.poisson(objects * rng.beta(1, 5, images)), objects - hits])


@pytest.mark.parametrize("images", [5, 40])
def test_intervals_cover_the_truth_where_objects_come_in_clusters(images):
    rng = np.random.default_rng(0)
    truth = count_figures(*clustered(rng, 200_000).sum(axis=0))
    tallies = [clustered(rng, images) for _ in range(400)]
    ends = [intervals(tally) for tally in tallies]
    for figure in ends[0]:
        low, high = np.array([row[figure] for row in ends]).T
        assert np.mean((low <= truth[figure]) & (truth[figure] <= high)) >= 0.9, figure
        if images > 20:
            errors = [count_figures(*t.sum(axis=0))[figure] - truth[figure] for t in tallies]
            assert np.mean(high - low) < 1.5 * 2 * np.quantile(np.abs(errors), 0.9), figure


def test_independent_objects_give_wilsons_interval():
    """Newcombe (1998) gives 25.53 to 36.62 % for 81 of 263."""
    tally = np.repeat([[1, 0, 0], [0, 0, 1]], [81, 182], axis=0)
    assert intervals(tally)["recall"] == pytest.approx([25.53, 36.62], abs=0.05)


@given(st.lists(st.tuples(*[st.sampled_from([0, 0, 1, 7, 5000])] * 3).filter(any), max_size=6))
def test_an_interval_holds_its_figure_and_is_never_a_point(rows):
    tally = np.array(rows, int).reshape(-1, 3)
    figures = count_figures(*tally.sum(axis=0))
    for name, ends in intervals(tally).items():
        assert (ends is None) == (figures[name] is None)
        if ends:
            assert np.isfinite(ends).all() and ends[0] < ends[1]
            assert ends[0] - 1e-6 <= figures[name] <= ends[1] + 1e-6
    assert bool(caution(tally)) == bool(objects_needed(tally))


def test_the_objects_that_are_asked_for_are_about_enough():
    rng = np.random.default_rng(0)
    widths = []
    for tally in (clustered(rng, 5) for _ in range(60)):
        if needed := objects_needed(tally):
            more = clustered(rng, round(5 * needed / tally[:, [0, 2]].sum()))
            widths.append(np.ptp(intervals(np.vstack([tally, more]))["F1"]))
    assert len(widths) > 30 and np.median(widths) == pytest.approx(WIDEST_INTERVAL, rel=0.25)


def test_a_perfect_score_on_a_few_objects_means_little():
    assert "on 30 objects in 30 pieces of ground" in caution(np.tile([1, 0, 0], (30, 1)))
    assert caution(np.tile([3, 0, 0], (30, 1))) is None


def test_one_scene_is_resampled_by_blocks():
    """The same misses say less where they lie together, as under one cloud."""
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 4000, (2000, 2))
    widths = []
    for is_found in (rng.random(2000) > 0.25, (points > 2000).any(axis=1)):
        found = Detections(points[is_found], np.ones(is_found.sum()), np.zeros(is_found.sum()))
        evaluation = score([Labels(points)], [found], ["a"], match_distance=0.1)
        tally = Outcomes.of(evaluation.verdicts, [0.5], evaluation.areas).tally()
        assert tally.sum(axis=0).tolist() == [is_found.sum(), 0, 2000 - is_found.sum()]
        widths.append(np.ptp(intervals(tally)["recall"]))
    assert widths[0] < 10 and widths[1] > 2.5 * widths[0]
