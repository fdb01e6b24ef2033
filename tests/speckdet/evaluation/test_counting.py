import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speckdet import Detections
from speckdet.evaluation.counting import count_scores
from speckdet.evaluation.scoring import score
from speckdet.structures.labels import Labels
from support.datasets import write
from support.models import random_boxes


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_counts_are_those_of_cocos_matching(seed, threshold):
    rng = np.random.default_rng(seed)
    truth = Labels(
        random_boxes(rng, 25, (80, 80), (6, 30)), rng.integers(2, size=25), rng.random(25) < 0.15
    )
    rows = rng.integers(25, size=50)
    found = Detections(
        truth.boxes[rows] + rng.normal(0, 1.2, (50, 4)),
        rng.random(50).round(6),
        (truth.classes[rows] + (rng.random(50) < 0.1)) % 2,
    )
    matches = score([truth], [found], ["a", "b"]).matches  # These are held to pycocotools.
    reported = matches.counted & (found.scores >= threshold)
    hits = (matches.partner[reported] >= 0).sum()
    counts = count_scores([truth], [found], [threshold] * 2)
    assert counts["hits"] == hits
    assert counts["false_alarms"] == reported.sum() - hits
    assert counts["misses"] == len(truth.objects) - hits


def test_no_cap_on_detections():
    boxes = np.array(
        [(x, y, x + 4, y + 4) for x in range(0, 300, 6) for y in range(0, 240, 6)], float
    )
    found = Detections(
        np.vstack([boxes[:1800], boxes[:600] + 400]), np.full(2400, 0.9), np.zeros(2400)
    )
    expected = {
        "precision": 75,
        "recall": 90,
        "F1": 100 * 36 / 44,
        "hits": 1800,
        "false_alarms": 600,
        "misses": 200,
        "count_error": 20,
    }
    assert count_scores([Labels(boxes)], [found], [0.5]) == pytest.approx(expected)


def test_negative_zero_olrp(cli, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {
            "image_id": 1,
            "category_id": 1,
            "bbox": [*rng.uniform(0, 80, 2).round(1).tolist(), 10, 10],
        }
        for _ in range(20)
    ]
    truth = write(
        tmp_path / "t.json", {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": rows}
    )
    assert (
        "-0.0"
        not in cli(
            "score", truth, write(tmp_path / "f.json", [row | {"score": 0.9} for row in rows])
        ).out
    )
