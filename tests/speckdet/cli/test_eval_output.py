"""What `eval --output` writes, with a network that finds every bright spot."""

import json

import numpy as np
import pytest

from speckdet.data.opening import open_dataset
from speckdet.data.splits.train_val import describe_split, divide, fingerprint, image_marks
from speckdet.inference.runner import Runner
from support import datasets as sets
from support import drawn
from support.models import spot_detector, spots


def write_spots(folder, count, **imagery):
    for number in range(count):
        image = spots([(8, 8, 16, 16), (40 + number, 40, 44 + number, 44)], 64, 64, **imagery)
        sets.write_raster(folder / f"{number}.tif", image, None, None)
        sets.write(folder / f"{number}.txt", "0 0.1875 0.1875 0.125 0.125")
    sets.write(folder / "classes.txt", "spot")


@pytest.fixture
def run_eval(cli, monkeypatch, tmp_path):
    def run(detector, *flags):
        monkeypatch.setattr(Runner, "load", lambda *_: detector)
        cli("eval", "model", "--data", tmp_path / "data", "--output", tmp_path / "out", *flags)
        assert (tmp_path / "out/report.html").exists()
        return json.loads((tmp_path / "out/detections.json").read_text())

    return run


def test_images_held_out_of_trainval_are_named_in_the_results(run_eval, tmp_path):
    write_spots(tmp_path / "data/trainval", 6)
    train_val = divide(open_dataset(tmp_path / "data"))
    rows = run_eval(spot_detector(trained_on=fingerprint(train_val.train)))
    assert {row["file_name"] for row in rows} == {f"trainval/{train_val.val[0].path.name}"}


def test_the_report_reads_images_as_the_model_did(run_eval, tmp_path):
    write_spots(tmp_path / "data/val", 1, bands=1, dtype=np.uint16, dark=300, bright=4000)
    assert run_eval(spot_detector(), "--value-scale", 0.06)[0]["bbox"] == [8, 8, 8, 8]


@pytest.mark.parametrize("name", ["scores.json", "detections.json", "report.html"])
def test_only_our_own_files_are_replaced(name, run_eval, cli, tmp_path):
    write_spots(tmp_path / "data/val", 1)
    assert run_eval(spot_detector()) == run_eval(spot_detector())
    mine = sets.write(tmp_path / "out" / name, "mine")
    result = cli(
        "eval", "model", "--data", tmp_path / "nowhere", "--output", tmp_path / "out", status=1
    )
    assert f"{mine} is not as SpeckDet wrote it" in result.err and mine.read_text() == "mine"


def test_scoring_images_that_were_trained_on_says_so(cli, monkeypatch, tmp_path):
    write_spots(tmp_path / "val", 3)
    seen = image_marks(open_dataset(tmp_path).split("val")[:2])
    monkeypatch.setattr(Runner, "load", lambda *_: spot_detector(training_images=seen))
    result = cli("eval", "model", "--data", tmp_path, "--json")
    assert "trained on 2 of these 3 images" in result.err
    assert [result.json[key] for key in ("hits", "false_alarms", "count_error")] == [3, 3, 100]
    assert (
        cli("eval", "model", "--data", tmp_path, "--json", "--threshold=0.95").json["misses"] == 3
    )


def test_a_clip_of_the_training_scene_says_so_too(cli, monkeypatch, tmp_path):
    for split, side in (("train", 200), ("test", 100)):
        image = spots([(10, 40, 20, 50)], side, side)
        sets.write_raster(tmp_path / split / split / "a.tif", image, transform=drawn.METRE)
        sets.write(tmp_path / split / split / "a.geojson", sets.features([{"class": "spot"}]))
    data = open_dataset(tmp_path / "train")
    record = {"format_version": 2, "data": {}, "config": {"data": {"source": "train"}}}
    record |= describe_split(data, divide(data, val_split=None), "train", None)
    sets.write(tmp_path / "run/run.json", record)
    monkeypatch.setattr(Runner, "load", lambda *_: spot_detector(training_images=[]))
    assert "or on their ground" in cli("eval", tmp_path / "run", "--data", tmp_path / "test").err
