"""A model is scored on the labels that it is given, on all ground that it was not trained on."""

import shutil

import cv2
import pytest

import speckdet
from speckdet.data.opening import open_dataset
from speckdet.data.splits.train_val import describe_split, divide, fingerprint, image_marks
from speckdet.inference.runner import Runner
from support import as_user
from support.airfield import CORNER, PLACES, scene_with
from support.models import spot_detector, spots


def scored(scores):
    return scores["hits"] + scores["misses"]


@pytest.fixture(scope="module")
def first_round(made_once):
    """The folders of a run on the 16 airplanes in one corner of the scene, and of its data."""

    def train(folder):
        data = scene_with(folder / "set", CORNER, aoi=(0, 0, 240, 240))
        overrides = [*as_user.QUICK, *as_user.UNCHANGED, "train.init_checkpoint=airplanes"]
        speckdet.train(data, folder / "run", overrides=overrides)

    return lambda: [made_once("sixteen-labels", train) / name for name in ("run", "set")]


@pytest.mark.trains
def test_a_score_from_a_few_objects_has_a_wide_interval(first_round):
    scores = speckdet.evaluate(*first_round())
    assert 0 < scored(scores) < len(CORNER) and "means little" in scores["caution"]
    low, high = scores["intervals"]["recall"]
    assert low <= scores["recall"] <= high and high - low > 10


@pytest.mark.trains
def test_eval_scores_the_labels_that_it_is_given(first_round, tmp_path):
    run, _ = first_round()
    data = scene_with(tmp_path, PLACES)
    for model in (run, run / "model.safetensors"):
        scores = speckdet.evaluate(model, data)
        assert 0.8 * len(PLACES) <= scored(scores) < len(PLACES), model.name
        assert scores["caution"] is None  # One scene is enough, in blocks.


def tuned(data, folder, start):
    overrides = [*as_user.QUICK, *as_user.UNCHANGED, f"train.init_checkpoint={start}"]
    return speckdet.train(data, folder, overrides=[*overrides, "data.val_split=None"])


@pytest.mark.trains
def test_a_fine_tuned_model_knows_what_the_models_before_it_saw(first_round, tmp_path):
    first, _ = first_round()
    write_images(tmp_path / "second-set", range(2))
    write_images(tmp_path / "third-set", range(2, 3))
    second = tuned(tmp_path / "second-set", tmp_path / "second", first)
    third = tuned(tmp_path / "third-set", tmp_path / "third", second.folder)
    shutil.rmtree(second.folder)

    write_images(tmp_path / "mixed/test", range(5))
    moved = shutil.copy(third.model, tmp_path / "moved.safetensors")
    assert speckdet.evaluate(moved, tmp_path / "mixed")["about"]["images"] == 2
    # Of the first run's scene, and of other pixels of it, only the corner is left out.
    for name, pixels in (("same", None), ("other", spots([], 960, 960))):
        data = scene_with(tmp_path / name, PLACES, pixels=pixels)
        assert 0.8 * len(PLACES) <= scored(speckdet.evaluate(third.folder, data)) < len(PLACES)

    third.model.unlink()  # A run that goes on has them in its record.
    speckdet.train(config=third.folder, resume=True)
    assert speckdet.evaluate(third.folder, tmp_path / "mixed")["about"]["images"] == 2


@pytest.mark.trains
def test_ground_that_an_earlier_model_saw_never_passes_for_unseen(tmp_path, caplog):
    whole = scene_with(tmp_path / "whole", PLACES)
    first = tuned(whole, tmp_path / "first", "airplanes").folder
    corner = scene_with(tmp_path / "corner", CORNER, pixels=as_user.apron(CORNER, 240, 5))
    on_a_part = tuned(corner, tmp_path / "part", first).folder
    saved_again = scene_with(tmp_path / "again", PLACES, pixels=as_user.apron(PLACES, 960, 5))
    overrides = [*as_user.QUICK, *as_user.UNCHANGED, f"train.init_checkpoint={first}"]
    on_a_copy = speckdet.train(saved_again, tmp_path / "copy", overrides=overrides).folder
    assert "may flatter this run" in caplog.text
    for run, data in ((on_a_part, whole), (on_a_copy, saved_again)):
        caplog.clear()
        scores = speckdet.evaluate(run, data)
        assert scored(scores) == len(PLACES) and "flatter" in scores["caution"]
        assert "the scores flatter it" in caplog.text


@pytest.fixture
def pretend_run(monkeypatch, tmp_path):
    """Writes the record of a run on a set, whose model then finds bright spots."""

    def write(data, val_split="val"):
        dataset = open_dataset(data)
        train_val = divide(dataset, val_split=val_split)
        marks = image_marks(train_val.train)
        detector = spot_detector(classes=dataset.classes, training_images=marks)
        monkeypatch.setattr(Runner, "load", lambda *_: detector)
        record = {
            "format_version": 2,
            "data": {"val": fingerprint(train_val.val)},
            "config": {"data": {"source": "elsewhere"}},
        }
        record |= describe_split(dataset, train_val, "train", val_split)
        as_user.text(tmp_path / "run/run.json", record)
        return tmp_path / "run", train_val

    return write


def write_images(folder, numbers):
    for number in numbers:
        boxes = [(4 + 5 * number, 8, 12 + 5 * number, 16)]
        as_user.yolo(folder / f"{number}.png", as_user.noise(number, 96, 64) // 2, boxes)


def test_unchanged_labels_are_scored_just_where_the_run_validated(pretend_run, tmp_path):
    data = scene_with(tmp_path / "set", PLACES, pixels=spots([], 960, 960))
    run, train_val = pretend_run(data)
    (val,) = train_val.val
    scores = speckdet.evaluate(run, data)
    assert scored(scores) == len(val.truth) < len(PLACES) / 2


def test_images_that_were_labelled_since_are_scored_too(pretend_run, cli, tmp_path):
    write_images(tmp_path / "set", range(8))
    run, train_val = pretend_run(tmp_path / "set")
    write_images(tmp_path / "set", range(8, 12))
    result = cli("eval", run, "--data", tmp_path / "set", "--json")
    assert result.json["about"]["images"] == len(train_val.val) + 4
    assert f"leaves out {len(train_val.train)} of" in result.err and "--as-published" in result.err


def test_training_images_are_left_out_of_a_split_unless_it_is_as_published(
    pretend_run, cli, tmp_path
):
    write_images(tmp_path / "old", range(2))
    write_images(tmp_path / "new/test", range(3))
    run, _ = pretend_run(tmp_path / "old", val_split=None)
    result = cli("eval", run, "--data", tmp_path / "new", "--json")
    assert scored(result.json) == 1 and "leaves out 2 of 3 images" in result.err
    result = cli("eval", run, "--data", tmp_path / "new", "--json", "--as-published")
    assert scored(result.json) == 3 and "ground of 2 of 3 images" in result.err
    result = cli("eval", run, "--data", tmp_path / "old", "--json")  # Nothing else is left.
    assert scored(result.json) == 2 and "ground of 2 of 2 images" in result.err
    write_images(tmp_path / "unseen", [5])
    assert "leaves out" not in cli("eval", run, "--data", tmp_path / "unseen").err


def test_eval_says_what_the_run_left_out_of_training(pretend_run, cli, tmp_path):
    write_images(tmp_path / "set/train", range(4))
    write_images(tmp_path / "set/val", range(2, 5))
    run, _ = pretend_run(tmp_path / "set")
    result = cli("eval", run, "--data", tmp_path / "set", "--json")
    assert scored(result.json) == 3
    assert "left 2 images out of training" in result.err and "--as-published" in result.err


def test_training_ground_is_left_out_of_another_image(pretend_run, cli, tmp_path):
    run, _ = pretend_run(scene_with(tmp_path / "a", CORNER, pixels=spots([], 240, 240)), None)
    wider = scene_with(tmp_path / "b", PLACES, pixels=spots([], 960, 960))
    result = cli("eval", run, "--data", wider, "--json")
    assert scored(result.json) == len(PLACES) - len(CORNER) and "a part of 1 image." in result.err
    clip = scene_with(tmp_path / "c", CORNER[:1], pixels=spots([], 100, 100))
    assert "the ground of 1 of 1 image" in cli("eval", run, "--data", clip).err


def write_visit(path, places, seed):
    """The same ground each time."""
    as_user.yolo(path, as_user.apron(places, 240, seed), as_user.airplane_boxes(places))


@pytest.mark.parametrize("split", ["val", "test"])
def test_training_ground_is_scored_where_it_shows_other_objects(split, pretend_run, tmp_path):
    data = tmp_path / "set"
    moved = [(x + 30, y + 30) for x, y in as_user.grid(180, 60)]
    write_visit(data / "train/monday.tif", CORNER, 0)
    write_visit(data / split / "tuesday.tif", moved, 1)
    as_user.yolo(data / split / "far.png", spots([], 64, 64), [(8, 8, 16, 16)])
    run, train_val = pretend_run(data, "val" if split == "val" else None)
    assert not train_val.left_out
    write_visit(data / split / "monday-again.tif", CORNER, 2)
    assert scored(speckdet.evaluate(run, data, split=split)) == len(moved) + 1
    shutil.rmtree(data / "train")  # Now only the ground is known.
    assert scored(speckdet.evaluate(run, data, split=split)) == 1


def test_a_copy_of_a_training_image_that_was_labelled_since_is_left_out(pretend_run, tmp_path):
    data = tmp_path / "set"
    boxes = [(10, 10, 30, 30), (50, 20, 70, 40)]
    for number in range(6):
        as_user.yolo(data / f"{number}.png", cv2.blur(as_user.noise(number, 96, 64), (9, 9)), boxes)
    run, train_val = pretend_run(data)
    as_user.yolo(data / "brighter.png", as_user.read(train_val.train[0].path) + 2, boxes)
    assert speckdet.evaluate(run, data)["about"]["images"] == len(train_val.val)


def test_some_classes_are_scored_just_where_all_would_be(tmp_path):
    """With no record and no digests, a model knows its data only by the labels of all classes."""
    boxes = [(4, 8, 12, 16), (40, 8, 48, 16)]
    for number in range(8):
        as_user.yolo(tmp_path / f"{number}.png", as_user.noise(number, 96, 64) // 2, boxes, [0, 1])
    as_user.text(tmp_path / "classes.txt", "car\nvan")
    train_val = divide(open_dataset(tmp_path))
    detector = spot_detector(
        classes=["car", "van"], thresholds=[0.5, 0.5], trained_on=fingerprint(train_val.train)
    )
    scores = speckdet.evaluate(detector, tmp_path, classes=["van"])
    assert scored(scores) == len(train_val.val) < 8 and list(scores["classes"]) == ["van"]
