"""Files that earlier releases wrote still open, and give what they gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from speckdet import Detections, Detector
from speckdet.export.onnx_file import agree
from speckdet.inference.backends.onnx_runtime import StoredNetwork
from speckdet.model_files.model_file import read_model

STORED = Path(__file__).parent / "files/stored"


@pytest.mark.parametrize(
    "name",
    [
        "dcedet-1.safetensors",
        "dcn_yolo-1.safetensors",
        "dcn_yolo-1.onnx",
        "specknet-2.safetensors",
        "specknet-2.onnx",
        "specknet-oriented-2.safetensors",
        "specknet-oriented-2.onnx",
    ],
)
def test_a_stored_model(name):
    columns = json.loads((STORED / name).with_suffix(".json").read_text())
    expected = Detections(**{key: np.array(values) for key, values in columns.items()})
    detector = Detector.load(STORED / name, "cpu", mixed_precision=False)
    assert len(expected) > 5 and detector.classes == ["airplane", "ship", "vehicle"]
    assert agree(detector(STORED / "scenes/images/val/generated_0002.png", threshold=0.1), expected)


def test_a_stored_graph():
    expected = Detections(**json.loads((STORED / "specknet-2.json").read_text()))
    detector = Detector.load(STORED / "specknet-2.safetensors", "cpu")
    found = detector(STORED / "scenes/images/val/generated_0002.png", threshold=0.1)
    assert isinstance(detector.network, StoredNetwork)
    rows, _, iou = expected[:5].overlaps(found)
    assert set(rows[iou > 0.7]) == set(range(5))


@pytest.mark.trains
@pytest.mark.parametrize("run", ["run-1", "run-2"])
def test_a_stored_run_resumes(run, cli, tmp_path):
    """It stopped after 3 of its 4 steps. `RUN-end.safetensors` is what the fourth gave."""
    folder = shutil.copytree(STORED / run, tmp_path / "run")
    assert (
        "Resuming after step 3" in cli("train", folder, "--resume", "--data", STORED / "scenes").err
    )
    expected = read_model(STORED / f"{run}-end.safetensors")[0]
    weights = read_model(folder)[0]
    torch.testing.assert_close(weights, expected, atol=2e-3, rtol=1e-3)

    # The last step is smaller than that tolerance, so it is also held against its own size.
    saved = load_file(STORED / run / "checkpoint-0000003.safetensors")
    share = json.loads((folder / "run.json").read_text())["config"]["train"]["average_share"]
    error = step = 0
    for name in (name for name, tensor in expected.items() if tensor.ndim == 4):
        unstepped = saved[f"average/{name}"].lerp(saved[f"model/{name}"], 1 / (1 + 3 * share))
        step += (expected[name] - unstepped).square().sum()
        error += (expected[name] - weights[name]).square().sum()
    assert error.sqrt() < 0.5 * step.sqrt()
