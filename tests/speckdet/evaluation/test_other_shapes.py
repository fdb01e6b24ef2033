"""Scoring points and oriented boxes."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speckdet.evaluation.counting import count_scores
from speckdet.evaluation.points import hit_distances
from speckdet.evaluation.scoring import score
from speckdet.structures.detections import Detections
from speckdet.structures.labels import ANY_CLASS, Labels
from support.models import random_boxes


def best_by_trying_all(objects, found, limit):
    """The most pairs, and then their least sum."""
    apart = np.linalg.norm(objects[:, None] - found, axis=2)
    apart = apart.T if len(objects) > len(found) else apart
    choices = (
        apart[range(len(apart)), columns]
        for columns in permutations(range(apart.shape[1]), len(apart))
    )
    return max(((row <= limit).sum(), -row[row <= limit].sum()) for row in choices)


@pytest.mark.parametrize("seed", range(60))
def test_points_are_matched_as_well_as_can_be(seed):
    rng = np.random.default_rng(seed)
    objects, points = (rng.uniform(0, [30, 8], (rng.integers(1, 7), 2)) for _ in range(2))
    found = Detections(points, np.sort(rng.random(len(points)))[::-1], np.zeros(len(points)))
    distances = hit_distances([Labels(objects)], [found], 1, 7)
    assert (len(distances), -distances.sum()) == pytest.approx(
        best_by_trying_all(objects, points, 7)
    )
    hits = np.cumsum(score([Labels(objects)], [found], ["a"], 7).matches.partner >= 0)
    assert hits.tolist() == [
        best_by_trying_all(objects, points[: n + 1], 7)[0] for n in range(len(points))
    ]


def test_the_scores_of_points():
    truth = Labels(
        [[0, 0] * 2, [50, 0] * 2, [90, 0] * 2, [200, 0, 300, 99]],
        [0, 0, 1, ANY_CLASS],
        [0, 0, 0, 1],
    ).as_kind("point")
    boxes = [[1, 2, 5, 6], [0, 20, 0, 20], [50, 0, 50, 0], [90, 0, 90, 0], [250, 50, 250, 50]]
    found = Detections(boxes, [0.9, 0.8, 0.7, 0.6, 0.95], [0] * 5)
    assert score([truth], [found], ["a", "b"]).metrics["classes"]["a"] == pytest.approx(
        {"AP": (51 + 50 * 2 / 3) / 1.01, "best_F1": 80, "threshold": 0.7}
    )
    counts = count_scores([truth], [found], [0.7, 0.7])
    assert [counts[key] for key in ("hits", "false_alarms", "misses", "count_error")] == [
        2,
        1,
        1,
        0,
    ]
    assert counts["position_error"] == pytest.approx((25 / 2) ** 0.5)
    assert count_scores([truth], [found], [0.7, 0.7], match_distance=4.9)["hits"] == 1


@given(st.integers(0, 10**6))
def test_boxes_score_the_same_however_the_image_is_turned(seed):
    """Upright, they are held to pycocotools."""
    rng = np.random.default_rng(seed)
    truth = Labels(
        random_boxes(rng, 40, 90, (4, 40)), rng.integers(2, size=40), rng.random(40) < 0.1
    )
    rows = rng.integers(40, size=90)
    found = Detections(
        truth.boxes[rows] + rng.normal(0, 0.6, (90, 4)), rng.random(90), truth.classes[rows]
    )
    angle = rng.uniform(0, 7)
    matrix = [[np.cos(angle), -np.sin(angle), 5], [np.sin(angle), np.cos(angle), 9]]
    turned = score(
        *([shapes.as_kind("oriented").transform(matrix)] for shapes in (truth, found)), "ab"
    ).matches
    upright = score([truth], [found], "ab").matches
    np.testing.assert_allclose(turned.precision, upright.precision)
    np.testing.assert_allclose(turned.iou, upright.iou, atol=1e-9)
