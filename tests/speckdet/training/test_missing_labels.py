"""Ground that is only partly labelled is noticed before it is learned as background."""

import re

import numpy as np
import pytest

import speckdet
from speckdet.data.dataset import area_of
from speckdet.evaluation.scoring import score
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels
from speckdet.training.missing_labels import ground_to_search, unlabelled_objects
from speckdet.training.prepare_data import prepare_data
from speckdet.training.run import train_config
from support import as_user
from support.airfield import CORNER, PLACES, scene_with
from support.models import quick_config


@pytest.mark.trains
@pytest.mark.parametrize(
    ("places", "aoi", "is_noticed"),
    [
        (CORNER, None, True),
        (PLACES[::17], None, True),
        (PLACES, None, False),
        (CORNER, (0, 0, 240, 240), False),
    ],
    ids=["one corner", "here and there", "all", "one corner, with its area"],
)
def test_a_scene_that_is_partly_labelled_is_noticed(places, aoi, is_noticed, tmp_path, caplog):
    data = scene_with(tmp_path / "set", places, aoi)
    assert not speckdet.check(data)["problems"]
    settings = [*as_user.UNCHANGED, "train.init_checkpoint=airplanes"]
    train_config(quick_config("specknet/base", data, tmp_path / "run", *settings))
    assert ("--aoi" in caplog.text) == is_noticed
    shown = re.findall(r"\((\d+), (\d+)\)", caplog.text)
    assert len(shown) == (6 if is_noticed else 0)  # Three at once, and again at the end.
    unlabelled = np.array(sorted(set(PLACES) - set(places)))
    for place in np.array(shown, int):
        assert abs(unlabelled - place).max(axis=1).min() < 5


BOXES = np.array([(x, 0, x + 10, 10) for x in range(0, 800, 20)])


@pytest.mark.parametrize("shape", ["box", "oriented", "point"])
@pytest.mark.parametrize(
    ("labelled", "on_labels", "elsewhere", "count"),
    [
        (15, 0.6, 0.6, 25),
        (15, 0.6, 0.5, None),  # It tells the others from the objects.
        (15, 0.2, 0.6, None),  # It hardly finds the objects.
        (28, 0.6, 0.6, None),  # Most of what it finds is labelled.
    ],
)
def test_only_many_sure_detections_count(shape, labelled, on_labels, elsewhere, count):
    scores = np.where(np.arange(len(BOXES)) < labelled, on_labels, elsewhere)
    found = Detections(BOXES, scores, np.zeros(len(BOXES))).as_kind(shape)
    labels = Labels(BOXES[:labelled]).as_kind(shape)
    unlabelled = unlabelled_objects(score([labels], [found], ["a"]))
    assert (unlabelled and len(unlabelled.centres[0])) == count


def test_many_detections_that_are_only_as_sure_as_the_weaker_labels_are_false_alarms():
    scores = [0.8] * 6 + [0.4] * 9 + [0.45] * 25
    found = Detections(BOXES, scores, np.zeros(len(BOXES)))
    assert unlabelled_objects(score([Labels(BOXES[:15])], [found], ["a"])) is None


def test_another_class_and_an_ignored_region_are_labels_too():
    found = Detections(BOXES, np.full(len(BOXES), 0.9), np.zeros(len(BOXES)))
    other_class = Labels(BOXES, np.arange(len(BOXES)) >= 10)
    ignored = Labels.join([Labels(BOXES[:10]), Labels([(190, 0, 800, 10)], ignored=True)])
    for labels in (other_class, ignored):
        assert unlabelled_objects(score([labels], [found], ["a", "b"])) is None


def test_a_large_scene_is_searched_in_windows_on_and_off_its_labels(tmp_path):
    data = scene_with(tmp_path, CORNER, pixels=np.full((3000, 3000, 1), 90, np.uint8))
    cfg = quick_config("specknet/base", data, "", "data.val_split=None")
    (sample,) = ground_to_search(prepare_data(cfg))
    assert len(sample.labels) == len(CORNER)
    assert 3 * 512**2 < area_of(sample).area < 8 * 512**2
