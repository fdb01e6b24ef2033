"""Thresholds for a model that has few validation objects, or none."""

import numpy as np
import pytest

import speckdet
from speckdet.errors import SpeckDetError
from speckdet.evaluation.few_labels import PLENTY, choose_thresholds, expected_threshold
from speckdet.evaluation.scoring import score
from speckdet.fitting.objects import TrainingObjects
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels
from support import as_user
from support.models import fitted, quick_config


def validation(*counts):
    """Each class has so many objects. All are found at 0.9, so its best threshold is 0.45."""
    classes = np.repeat(range(len(counts)), counts)
    boxes = [(20 * row, 0, 20 * row + 10, 10) for row in range(len(classes))]
    found = Detections(boxes, np.full(len(classes), 0.9), classes)
    return score([Labels(boxes, classes)], [found], list("abc")[: len(counts)])


@pytest.mark.parametrize(
    ("counts", "thresholds"),
    [
        ([3], [0.303]),
        ([PLENTY // 2], [0.375]),
        ([PLENTY], [0.45]),
        ([PLENTY, 1, 0], [0.45, 0.3 + 0.15 / 15.9, 0.3]),
        ([PLENTY, 50], [0.45, 0.425]),
        ([90, 10, 0], [0.3 + 0.15 * 9 / 14, 0.325, 0.3]),
    ],
)
def test_validation_counts_for_more_as_it_grows(counts, thresholds):
    assert choose_thresholds(validation(*counts), 0.3) == pytest.approx(thresholds)


def test_validation_decides_where_no_threshold_is_expected():
    assert choose_thresholds(validation(3), None) == pytest.approx([0.45])


def test_a_validation_without_hits_says_nothing():
    missed = score([Labels([(0, 0, 8, 8)] * 100)], [Detections()], ["a"])
    assert choose_thresholds(missed, 0.3) == [0.3]


def test_the_expected_threshold_follows_the_logarithm_of_the_objects():
    thresholds = [
        expected_threshold(TrainingObjects(np.ones((count, 2))), [10, 1000], [0.3, 0.5])
        for count in (1, 100, 5000)
    ]
    assert thresholds == [0.3, 0.4, 0.5]


def test_the_threshold_without_validation(tmp_path):
    data = as_user.small_set(tmp_path)

    def thresholds(*settings):
        return fitted(quick_config("specknet/base", data, "", *settings)).info.thresholds

    assert 0.3 < thresholds()[0] < 0.45
    assert thresholds("train.threshold=0.7") == [0.7]
    assert thresholds("train.expected_threshold=None") == [0.5]
    with pytest.raises(SpeckDetError, match="score from 0 to 1"):
        thresholds("train.expected_threshold=40")


@pytest.mark.trains
def test_four_objects_hardly_move_a_runs_threshold(tmp_path):
    settings = ["train.init_checkpoint=airplanes", "train.expected_threshold=0.9"]
    overrides = [*as_user.QUICK, *as_user.UNCHANGED, *settings]
    run = speckdet.train(as_user.small_set(tmp_path / "set"), tmp_path / "run", overrides=overrides)
    (threshold,) = speckdet.Detector.load(run.model).info.thresholds
    assert 0.87 < threshold < 0.9
