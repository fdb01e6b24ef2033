"""Mistakes by kind, against a slow and obvious reference."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speckdet.evaluation.mistakes import ALARM_KINDS, mistakes_by_kind
from speckdet.evaluation.scoring import score
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels
from support.models import random_boxes

CLASSES = 3


def iou(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def judged(truth, found):
    """Each detection as (score, class, kind, object). An object is (image, row, class)."""
    rows = []
    for image, (labels, detections) in enumerate(zip(truth, found)):
        taken = set()
        for row in np.argsort(-detections.scores):
            k = detections.classes[row]
            near = [
                (iou(detections.boxes[row], box), (image, number, labels.classes[number]))
                for number, box in enumerate(labels.boxes)
            ]
            same = [pair for pair in near if pair[1][2] == k]
            free_iou, free = max((p for p in same if p[1] not in taken), default=(0, None))
            same_iou, same_object = max(same, default=(0, None))
            other_iou, other = max((p for p in near if p[1][2] != k), default=(0, None))
            if free_iou >= 0.5:
                verdict = "hit", free
                taken.add(free)
            elif 0.1 <= same_iou < 0.5:
                verdict = "loose_box", same_object
            elif other_iou >= 0.5:
                verdict = "wrong_class", other
            elif same_iou >= 0.5:
                verdict = "repeat", None
            else:
                verdict = "wrong_class" if other_iou >= 0.1 else "background", None
            rows.append((detections.scores[row], k, *verdict))
    return sorted(rows, key=lambda row: -row[0])


def mean_ap(rows, objects, classes):
    values = []
    for k in classes:
        total = sum(each[2] == k for each in objects)
        hits = np.cumsum([kind == "hit" for _, number, kind, _ in rows if number == k])
        curve = [(hit / max(total, 1), hit / (rank + 1)) for rank, hit in enumerate(hits)]
        levels = np.linspace(0, 1, 101)
        best = [max((p for r, p in curve if r >= level), default=0) for level in levels]
        values.append(100 * np.mean(best) if total else 100)
    return np.mean(values)


def mended(rows, mistake):
    taken = {target for _, _, kind, target in rows if kind == "hit"}
    for value, k, kind, target in rows:
        if kind != mistake:
            yield value, k, kind, target
        elif target and target not in taken:
            taken.add(target)
            yield value, target[2], "hit", target


@given(st.integers(0, 10**6))
def test_the_reference_agrees(seed):
    rng = np.random.default_rng(seed)
    truth = []
    found = []
    for count in rng.integers(1, 9, 3):
        labels = Labels(random_boxes(rng, count, 70, (10, 30)), rng.integers(CLASSES, size=count))
        rows = rng.integers(count, size=rng.integers(14))
        shifts = rng.normal(size=(len(rows), 2)) * rng.choice([1, 5, 30], (len(rows), 1))
        classes = (labels.classes[rows] + (rng.random(len(rows)) < 0.25)) % CLASSES
        boxes = labels.boxes[rows] + np.tile(shifts, 2)
        truth.append(labels)
        found.append(Detections(boxes, rng.random(len(rows)), classes))
    evaluation = score(truth, found, "abc")
    mistakes = mistakes_by_kind(evaluation.verdicts, [0.4] * CLASSES, 10)

    rows = judged(truth, found)
    objects = {(i, n, k) for i, labels in enumerate(truth) for n, k in enumerate(labels.classes)}
    classes = {k for _, _, k in objects}
    before = mean_ap(rows, objects, classes)
    assert before == pytest.approx(evaluation.metrics["AP50"])
    after = {kind: mean_ap(list(mended(rows, kind)), objects, classes) for kind in ALARM_KINDS}
    after["miss"] = mean_ap(rows, objects & {row[3] for row in rows}, classes)
    reported = [row for row in rows if row[0] >= 0.4]
    counts = Counter(row[2] for row in reported)
    counts["miss"] = len(objects - {row[3] for row in reported})
    for kind, ap in after.items():
        assert mistakes[kind] == pytest.approx({"count": counts[kind], "AP_cost": ap - before})


def test_points_have_one_of_each():
    truth = Labels([(x, 0) for x in (0, 100, 200, 300)], [0, 0, 1, 0])
    points = [(1, 0), (6, 6), (115, 0), (205, 0), (321, 0)]
    found = Detections(points, [0.9, 0.8, 0.7, 0.6, 0.5], [0] * 5)
    mistakes = mistakes_by_kind(score([truth], [found], "ab").verdicts, [0, 0], 10)
    assert [row["count"] for row in mistakes.values()] == [1] * 5
    assert mistakes["wrong_class"]["AP_cost"] == pytest.approx(50)


def test_without_objects_nothing_has_a_cost():
    found = Detections([(0, 0, 5, 5)], [0.9], [0])
    mistakes = mistakes_by_kind(score([Labels()], [found], "a").verdicts, [0.5], 10)
    assert mistakes["background"] == {"count": 1, "AP_cost": None}
