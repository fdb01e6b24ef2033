"""The models that come with the package."""

import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import rasterio

from speckdet import Detector, SpeckDetError
from speckdet.config.loading import load_config
from speckdet.model_files.lookup import find_model, shipped_models
from speckdet.training.configured_model import model_as_configured
from speckdet.training.trainer import Trainer
from support.datasets import write, write_raster

NAMES = ["airplanes", "cars", "sentinel2-ships", "urban-trees", "wind-turbines"]


def test_all_are_listed(cli):
    listed = cli("models", "--json").json["models"]
    assert list(listed) == NAMES and listed["urban-trees"]["shape"] == "point"
    assert all(model["summary"].startswith("Finds") for model in listed.values())


@pytest.mark.parametrize("name", NAMES)
def test_each_fits_its_config(name):
    _, info, _ = model_as_configured(
        load_config(f"specknet/{name.replace('-', '_')}"), name, Trainer.build_model
    )
    assert info.architecture == Detector.load(name).info.architecture


@pytest.mark.parametrize("name", NAMES)
def test_each_is_small_and_its_card_has_its_threshold(name):
    path = shipped_models()[name]
    assert path.stat().st_size < 3e6
    (threshold,) = Detector.load(name).info.thresholds
    assert f"| Threshold | {threshold:.2f}" in path.with_suffix(".md").read_text()


def test_a_users_own_file_or_run_of_that_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "airplanes/photo.jpg", "")  # A folder of data or results hides nothing.
    assert find_model("airplanes") == shipped_models()["airplanes"]
    write(tmp_path / "airplanes/run.json", "{}")
    with pytest.raises(SpeckDetError, match="No model at"):
        find_model("airplanes")
    own = shutil.copy(shipped_models()["airplanes"], tmp_path / "airplanes/model.safetensors")
    assert find_model("airplanes").samefile(own)


def test_a_drawn_ship_is_put_on_the_map(cli, tmp_path):
    scene = np.full((200, 200, 4), [3000.0, 3000, 3500, 3000])
    scene[90:110, 98:102] = [9000, 7000, 6500, 10_000]
    scene = cv2.GaussianBlur(scene, (0, 0), 1) + np.random.default_rng(0).normal(0, 60, scene.shape)
    transform = rasterio.Affine(10, 0, 499_000, 0, -10, 4_000_000)
    write_raster(tmp_path / "sea.tif", scene.astype(np.uint16), transform=transform)
    cli("predict", "sentinel2-ships", tmp_path / "sea.tif", "--value-scale=1", "--output", tmp_path)
    (ship,) = json.loads((tmp_path / "sea.geojson").read_text())["features"]
    assert ship["properties"]["box"] == pytest.approx([98, 90, 102, 110], abs=3)
    # An easting of 500 km is the middle of UTM zone 33.
    assert ship["geometry"]["coordinates"][0][0][0] == pytest.approx(15, abs=0.001)


def test_airplanes_on_real_data(cli, real_data):
    scores = cli("eval", "airplanes", "--data", real_data("airport"), "--split=test", "--json").json
    assert scores["AP50"] > 92


def test_a_first_call_from_python_prints_no_warning():
    call = "speckdet.Detector.load('airplanes', 'cpu')(numpy.zeros((64, 64, 3), 'uint8'))"
    command = [sys.executable, "-c", f"import numpy, speckdet; {call}"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stderr == ""
