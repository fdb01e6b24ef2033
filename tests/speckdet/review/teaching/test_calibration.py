import numpy as np
import pytest

from speckdet.data.discovery.review_record import Entry, Verdict
from speckdet.review.teaching.calibration import calibrate, verdicts
from speckdet.review.teaching.choice import choose, worth_per_click
from speckdet.review.teaching.status import has_levelled_off
from speckdet.structures.detections import Detections


def test_an_adjusted_box_was_right_and_a_repeat_or_another_class_was_not():
    objects = Detections([[0, 0, 10, 10], [30, 0, 40, 10]], [1, 1], [0, 0])
    boxes = [[1, 1, 9, 9], [3, 2, 8, 9], [30, 0, 40, 10], [60, 0, 70, 10]]
    candidates = Detections(boxes, [0.6, 0.9, 0.7, 0.2], [0, 0, 1, 0])
    assert verdicts(candidates, [0.5, 0.5], objects, 10) == [
        Verdict(0, 0.9, True, True),
        Verdict(1, 0.7, True, False),
        Verdict(0, 0.6, True, False),
        Verdict(0, 0.2, False, False),
    ]


@pytest.mark.parametrize("even_score", [0.3, 0.6])
def test_windows_that_are_chosen_for_doubt_still_give_the_whole_grounds_count(even_score):
    rng = np.random.default_rng(0)
    scores = rng.beta(0.8, 1.5, 20_000).clip(0.1, 0.95)
    odds = (scores / (1 - scores) * (1 - even_score) / even_score) ** 2
    is_real = rng.random(len(scores)) < odds / (1 + odds)
    doubtful = np.flatnonzero(abs(scores - 0.5) < 0.25)[:1500].reshape(-1, 50)
    entries = []
    for rows in doubtful:
        names = ["tank"] * round(1.2 * is_real[rows].sum())  # Some had no candidate.
        judged = [Verdict(0, scores[row], True, is_real[row]) for row in rows]
        entries.append(Entry(0, 0, (0, 0, 1, 1), "done", "teach", "", names=names, verdicts=judged))
    calibration = calibrate(entries, ["tank", "never seen"])
    found = Detections(np.zeros((len(scores), 2)), scores, np.zeros(len(scores)))
    counts = calibration.counts(found, np.arange(len(found)) // 50)
    assert counts == pytest.approx([1.2 * is_real.sum(), 0], rel=0.08)
    assert calibration.even_scores()[1] == 0.5


def test_windows_that_are_chosen_for_company_say_little_of_lone_candidates():
    """A doubtful candidate beside sure objects is mostly real, and a lone one mostly not."""
    sure = [Verdict(0, 0.9, True, True)] * 4
    entries = []
    for number in range(60):
        judged = [*sure, Verdict(0, 0.5, True, number % 5 > 0)]
        if number % 3 == 0:
            judged = [Verdict(0, 0.5, True, number % 5 == 0)]
        names = ["tank"] * sum(verdict.is_real for verdict in judged)
        entries.append(Entry(0, 0, (0, 0, 1, 1), "done", "teach", "", names=names, verdicts=judged))
    calibration = calibrate(entries, ["tank"])
    lone = Detections(np.zeros((1000, 2)), np.full(1000, 0.5), np.zeros(1000))
    assert 200 <= calibration.counts(lone, np.arange(1000))[0] < 330  # Of them all, 60 % were.
    assert calibration.even_scores()[0] > 0.55


def test_doubtful_and_unlike_windows_come_first_and_none_twice():
    rng = np.random.default_rng(0)
    doubtful = np.arange(0, 200, 10)
    worth = worth_per_click(doubtful, np.full(20, 0.5), 200)
    looks = rng.normal(size=(200, 3))
    looks[doubtful[:10]] = 0
    queue = choose(worth, looks, np.zeros((1, 3)), rng)
    assert len(set(queue)) == len(queue) == 40
    assert set(queue[:15]) <= set(doubtful)
    assert set(queue[:5]) <= set(doubtful[10:])


def test_teaching_has_levelled_off_only_after_many_windows_without_gain():
    rising = [(windows, 0.4 + windows / 200) for windows in range(5, 61, 5)]
    level = [(windows, min(0.4 + windows / 50, 0.8)) for windows in range(5, 61, 5)]
    assert has_levelled_off(level)
    assert not has_levelled_off(rising)
    assert not has_levelled_off([(5, 0.8), (10, 0.8), (15, 0.8)])
