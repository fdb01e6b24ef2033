import json
import pickle
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch

from speckdet import Detector
from speckdet.errors import SpeckDetError
from speckdet.model_files import model_file, stored_graph
from speckdet.model_files.model_file import read_model, save_model
from speckdet.training import checkpoint
from speckdet.training.run import train_config
from support.datasets import write
from support.models import quick_config


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def stored(runs):
    return runs("dcn_yolo/lite") / "model.safetensors"


@pytest.mark.parametrize("name", ["model.pth", "model.pkl", "model.safetensors", "model.onnx"])
def test_a_pickle_is_never_opened(name, tmp_path):
    with pytest.raises(SpeckDetError, match=name):
        Detector.load(write(tmp_path / name, pickle.dumps(Trap(tmp_path / "ran"))))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("nested", [False, True])
def test_a_target_that_is_no_building_block_is_refused(nested, stored, tmp_path):
    weights, info = read_model(stored)
    call = {"_target_": "os.mkdir", "path": str(tmp_path / "ran")}
    architecture = {**info.architecture, "anchors": [{"x": call}]} if nested else call
    save_model(tmp_path / "m", weights, replace(info, architecture=architecture))
    with pytest.raises(SpeckDetError, match=r"os\.mkdir is not a known building block"):
        Detector.load(tmp_path / "m")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-100], "cut short"),
        (lambda content: b"", "cut short"),
        (lambda content: content[:-100] + bytes(100), "checksum"),
        (lambda content: safetensors.torch.save({"a": torch.ones(1)}), "not a SpeckDet model file"),
    ],
)
def test_a_damaged_file_is_refused(damage, message, stored, tmp_path):
    with pytest.raises(SpeckDetError, match=message):
        Detector.load(write(tmp_path / "m.safetensors", damage(stored.read_bytes())))


def test_weights_that_do_not_fit_are_an_error(stored, tmp_path):
    weights, info = read_model(stored)
    weights["head.predict.0.bias"] = torch.zeros(2)
    del weights["head.predict.1.bias"]
    save_model(tmp_path / "m", weights, info)
    with pytest.raises(
        SpeckDetError, match=r"predict.1.bias is missing; head.predict.0.bias is \[2\]"
    ):
        Detector.load(tmp_path / "m")


@pytest.mark.trains
def test_later_formats_are_refused(scenes, tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(model_file, "FORMAT_VERSION", 99)
        later.setattr(stored_graph, "FORMAT_VERSION", 99)
        later.setattr(checkpoint, "FORMAT_VERSION", 99)
        train_config(quick_config("dcn_yolo/lite", scenes, tmp_path))
    with pytest.raises(SpeckDetError, match=r"format 99.*Upgrade"):
        Detector.load(tmp_path)
    with pytest.raises(SpeckDetError, match=r"checkpoint.*format 99.*Upgrade"):
        train_config(quick_config("dcn_yolo/lite", scenes, tmp_path), resume=True)


@pytest.mark.trains
def test_a_checkpoint_made_to_run_code_is_refused(scenes, tmp_path):
    train_config(quick_config("dcn_yolo/lite", scenes, tmp_path / "run"))
    (path,) = checkpoint.checkpoints(tmp_path / "run")
    torch.save(Trap(tmp_path / "ran"), path)
    with pytest.raises(SpeckDetError, match=r"Every checkpoint .* is damaged"):
        train_config(quick_config("dcn_yolo/lite", scenes, tmp_path / "run"), resume=True)
    assert not (tmp_path / "ran").exists()


def test_the_file_holds_what_it_takes_to_use_it(stored):
    with safetensors.safe_open(stored, "pt") as file:
        header = json.loads(file.metadata()["speckdet"])
    assert (header["format_version"], header["classes"]) == (2, ["airplane", "ship", "vehicle"])
    assert header["architecture"]["_target_"] == "dcn_yolo.DCNYOLO"
    assert all(0 < threshold < 1 and threshold != 0.5 for threshold in header["thresholds"])
