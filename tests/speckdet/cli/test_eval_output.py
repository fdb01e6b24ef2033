"""What `eval --output` writes, with a network that finds every bright spot."""

import json

import numpy as np
import pytest

import speckdet
from speckdet.data.opening import open_dataset
from speckdet.data.splits.train_val import divide, fingerprint
from speckdet.inference.runner import Runner
from support import datasets as sets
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


def test_the_scores_say_what_was_scored(run_eval, tmp_path):
    write_spots(tmp_path / "data/val", 3)
    run_eval(spot_detector(), "--threshold=0.25")
    scores = json.loads((tmp_path / "out/scores.json").read_text())
    assert scores["about"] == {
        "model": "model",
        "data": str(tmp_path / "data"),
        "split": "val",
        "images": 3,
        "thresholds": {"spot": 0.25},
        "precision": "float32",
        "augment": False,
        "as_published": False,
        "speckdet_version": speckdet.__version__,
    }
    assert [scores[key] for key in ("hits", "false_alarms", "count_error")] == [3, 3, 100]
    spot = scores["classes"]["spot"]
    assert [spot[key] for key in ("APvt", "APt", "APs", "hits")] == [spot["AP"], 100, None, 3]
    assert scores["confusion"] == {"names": ["spot", "background"], "matrix": [[3, 0], [3, 0]]}
    assert scores["mistakes"]["background"]["count"] == 3


def test_the_terminal_has_the_caution_first_and_then_the_intervals(cli, monkeypatch, tmp_path):
    write_spots(tmp_path / "val", 3)
    monkeypatch.setattr(Runner, "load", lambda *_: spot_detector())
    printed = cli("eval", "model", "--data", tmp_path).out
    assert printed.startswith("This score means little: it rests on 3 objects")
    low, high = cli("eval", "model", "--data", tmp_path, "--json").json["intervals"]["recall"]
    assert ["recall", "100.0", f"{low:.1f}", "to", f"{high:.1f}"] in map(
        str.split, printed.splitlines()
    )
    nothing = cli("eval", "model", "--data", tmp_path, "--json", "--threshold=0.95").json
    assert nothing["misses"] == 3 and nothing["intervals"]["precision"] is None
