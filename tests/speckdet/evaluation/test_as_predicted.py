"""`eval` scores what `predict` reports."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import speckdet
from speckdet.data.discovery.benchmarks import BENCHMARKS
from support import as_user
from support.models import BrightSpots, spot_detector, spots

STORED = Path(__file__).parents[2] / "files/stored"


def found_by_both(model, folder, pixels, boxes, **options):
    image = as_user.yolo(folder / "set/val/scene.png", pixels, boxes)
    as_user.text(folder / "set/classes.txt", model.classes[0])
    counts = speckdet.predict(model, image, folder / "out", preview=False, **options).counts
    scores = speckdet.evaluate(model, folder / "set", **options)
    return scores["hits"] + scores["false_alarms"], as_user.total(counts)


@pytest.mark.parametrize("factor", [1, 5])
def test_eval_reads_a_plain_image_at_the_scale_that_predict_does(factor, airplanes, tmp_path):
    places = as_user.grid(240)
    pixels = as_user.enlarged(as_user.apron(places, 240), factor)
    boxes = np.array(as_user.airplane_boxes(places)) * factor
    by_eval, by_predict = found_by_both(airplanes, tmp_path, pixels, boxes)
    assert by_eval == by_predict > 0


@pytest.mark.trains
def test_eval_counts_a_crowd_as_predict_does(tmp_path):
    """A model's limit on detections in a tile cuts the count of neither."""
    overrides = [*as_user.QUICK, *as_user.UNCHANGED]
    overrides += ["train.init_checkpoint=airplanes", "model.max_detections=1000"]
    run = speckdet.train(as_user.small_set(tmp_path / "set"), tmp_path / "run", overrides=overrides)
    model = speckdet.Detector.load(run.model)
    for step in (100, 25):
        places = as_user.grid(1000, step)
        pixels = as_user.apron(places, 1000, size=0.7)
        boxes = as_user.airplane_boxes(places, 0.7)
        by_eval, by_predict = found_by_both(
            model, tmp_path / str(step), pixels, boxes, threshold=0.2, zoom=1
        )
        assert by_eval == by_predict > 0.7 * len(places)


@pytest.mark.parametrize(("threshold", "tiles"), [(0.5, 5), (0.95, 1)])
def test_only_reported_detections_make_a_crowd(threshold, tiles, tmp_path):
    """The weak ones are still there for AP."""
    boxes = [(x, y, x + 4, y + 4) for x, y in as_user.grid(400, 10)]
    as_user.yolo(tmp_path / "a.png", spots(boxes, 400, 400), boxes)
    detector = spot_detector(architecture={"max_detections": 1000})
    scores = speckdet.evaluate(detector, tmp_path, threshold=threshold)
    assert isinstance(detector.network, BrightSpots) and len(detector.network.seen) == tiles
    assert scores["AP50"] > 90


@pytest.mark.parametrize("name", ["mine", BENCHMARKS["usod"].folder])
def test_as_published_is_in_float32_and_is_on_for_a_benchmark(
    name, airplanes, tmp_path, monkeypatch
):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    data = as_user.small_set(tmp_path / name).name
    is_benchmark = name != "mine"
    about = speckdet.evaluate("airplanes", data, device="cpu")["about"]
    assert about["as_published"] == is_benchmark
    assert about["precision"] == ("float32" if is_benchmark else "int8")
    with pytest.raises(speckdet.SpeckDetError, match="mixed_precision=False"):
        speckdet.evaluate(airplanes, data, as_published=True)


def test_a_benchmark_is_scored_where_float32_cannot_be_had(airplanes, monkeypatch, tmp_path):
    data = as_user.small_set(tmp_path / BENCHMARKS["usod"].folder)
    monkeypatch.setattr("speckdet.inference.loading.has_training_install", lambda: False)
    for model in (airplanes, "airplanes"):
        about = speckdet.evaluate(model, data, device="cpu")["about"]
        assert (about["precision"], about["as_published"]) == ("int8", False)


@pytest.mark.parametrize("run", ["run-1", "run-2"])
def test_a_stored_run_is_scored(run, tmp_path):
    folder = shutil.copytree(STORED / run, tmp_path / "run")
    shutil.copy(STORED / f"{run}-end.safetensors", folder / "model.safetensors")
    scores = speckdet.evaluate(folder, STORED / "scenes", output=tmp_path / "out", device="cpu")
    assert (scores["about"]["split"], scores["about"]["images"]) == ("val", 1)
    (row,) = speckdet.compare(folder, STORED / "scenes", device="cpu")["rows"]
    assert row["mean"]["AP"] == scores["AP"]
