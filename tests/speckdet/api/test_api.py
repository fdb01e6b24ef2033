"""The Python API does what the commands do, and explains itself."""

import inspect
import json
import pickle
import shlex

import numpy as np
import pytest
import rasterio
import shapely

import speckdet
from speckdet.cli.arguments import _COMMANDS, parse
from speckdet.training.metrics import rough_duration
from support.datasets import SCENES, write_coco, write_raster
from support.models import QUICK, spot_detector, spots

BOXES = [(10, 12, 20, 18), (50, 60, 58, 70)]
FUNCTIONS = [
    speckdet.check,
    speckdet.train,
    speckdet.evaluate,
    speckdet.compare,
    speckdet.predict,
    speckdet.Detector.load,
    speckdet.Detector.__call__,
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_each_argument_is_typed_and_described(function):
    text = inspect.getdoc(function)
    assert "Raises:" in text and " = " in text
    for name, parameter in inspect.signature(function).parameters.items():
        assert parameter.kind != parameter.VAR_KEYWORD
        assert name == "self" or (
            parameter.annotation is not parameter.empty and name in text.partition("Args:")[2]
        )


@pytest.mark.parametrize("command", _COMMANDS)
def test_each_commands_help_has_an_example_that_parses(command, capsys):
    with pytest.raises(SystemExit):
        parse([command, "--help"])
    example = shlex.split(capsys.readouterr().out.partition("example:")[2])
    assert parse(example[1:]).command == command


def test_findings(tmp_path):
    scene = write_raster(tmp_path / "a.tif", spots(BOXES, 90, 80))
    found = spot_detector(classes=["spot", "dot"], thresholds=[0.5, 0.5])(scene)
    assert repr(found) == "2 upright boxes: 2 spot" and repr(found[:0]) == "0 upright boxes"
    assert found[1].names == ["spot"] and found.counts == {"spot": 2, "dot": 0}
    assert pickle.loads(pickle.dumps(found)).boxes.tolist() == found.boxes.tolist()
    speckdet.predict(spot_detector(), scene, tmp_path)
    written = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert found.__geo_interface__["features"] == written and found.crs == "EPSG:4326"
    drawn, plain = (np.asarray(own.draw())[:-24] for own in (found, found[:0]))
    assert 0 < (drawn != plain).any(axis=2).mean() < 0.01
    assert found._repr_jpeg_().startswith(b"\xff\xd8")


def test_findings_on_no_map_are_in_pixels():
    found = spot_detector()(spots([(10, 12, 20, 18), (300, 9, 320, 19)], 400, 80))
    shapes = [shapely.geometry.shape(f["geometry"]) for f in found.__geo_interface__["features"]]
    assert shapely.bounds(shapes).tolist() == found.boxes.tolist() and found.crs is None


def test_check_gives_what_the_command_prints(cli, tmp_path):
    assert speckdet.check(write_coco(tmp_path)) == cli("check", tmp_path, "--json").json


def test_scoring_one_of_a_models_classes_changes_none_of_its_figures(tmp_path):
    write_raster(tmp_path / "a.tif", spots(BOXES, 90, 80))
    (tmp_path / "a.csv").write_text("x,y,class\n15,15,spot\n54,65,dot\n")
    detector = spot_detector(classes=["spot", "dot"], thresholds=[0.5, 0.5])
    of_all = speckdet.evaluate(detector, tmp_path)["classes"]["spot"]
    assert of_all["false_alarms"] == 1
    assert speckdet.evaluate(detector, tmp_path, classes=["spot"])["classes"] == {"spot": of_all}


def test_one_unnamed_class_is_the_models_and_others_can_be_left_out(tmp_path):
    write_coco(tmp_path, SCENES)
    detector = spot_detector(classes=["car"])
    with pytest.raises(speckdet.SpeckDetError, match="--classes"):
        speckdet.evaluate(detector, tmp_path)
    scores = speckdet.evaluate(detector, tmp_path, classes=["Car"])
    assert scores["hits"] + scores["misses"] == 1 and list(scores["classes"]) == ["car"]
    write_raster(tmp_path / "plain/a.tif", spots(BOXES, 90, 80))
    (tmp_path / "plain/a.csv").write_text("x,y\n15,15\n54,65\n")
    assert speckdet.evaluate(detector, tmp_path / "plain")["F1"] == 100


@pytest.mark.trains
def test_train_and_evaluate_give_what_the_commands_do(cli, scenes, tmp_path):
    run = speckdet.train(scenes, tmp_path / "a b", config="dcn_yolo/lite", overrides=QUICK)
    printed = cli(
        "train", "dcn_yolo/lite", "--data", scenes, "--output", tmp_path / "c d", *QUICK
    ).out
    assert shlex.split(printed.splitlines()[-1])[:3] == [
        "speckdet",
        "predict",
        str(tmp_path / "c d"),
    ]
    scores = speckdet.evaluate(run.folder, scenes, split="test")
    printed = cli("eval", tmp_path / "c d", "--data", scenes, "--split=test", "--json").json
    printed["about"]["model"] = str(run.folder)
    assert run.report.exists() and scores == printed


def test_a_duration_is_rough():
    assert [rough_duration(seconds) for seconds in (5, 70, 560, 9000)] == [
        "under a minute",
        "about a minute",
        "about 9 minutes",
        "about 2 hours",
    ]


def test_findings_hold_neither_an_array_nor_an_open_file(tmp_path):
    image = spots(BOXES, 900, 800)
    with rasterio.open(write_raster(tmp_path / "a.tif", image)) as file:
        results = [spot_detector()(image), spot_detector()(file)]
    for found in results:
        assert len(packed := pickle.dumps(found)) < image.nbytes / 50
        assert np.asarray(pickle.loads(packed).draw())[15, 15, 0] > 200
