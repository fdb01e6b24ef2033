"""A model file as ONNX, checked against torch before it is kept."""

from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import torch
from torch import nn

from speckdet.errors import SpeckDetError
from speckdet.export.tracing import trace
from speckdet.files import MAX_DOCUMENT_BYTES, read_bytes, whole_file
from speckdet.inference.backends.onnx_runtime import FORMAT_VERSION, KIND, ExportedNetwork
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.model_files.header import HEADER_KEY, write_header
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import is_exported
from speckdet.structures.detections import Detections

#: (height, width) of the images that the graph is checked on. None is the size it was traced at.
CHECK_SIZES = ((96, 160), (203, 131), (320, 320))


class _Graph(nn.Module):
    def __init__(self, model: Any):
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor, threshold: torch.Tensor) -> Any:
        return self.model.detect(image, threshold)


def export_onnx(module: nn.Module, info: ModelInfo, path: Path) -> int:
    """Returns how many detections the check compared."""
    if not is_exported(path):
        raise SpeckDetError(
            f"{path} should end in .onnx, which is how `predict` knows it, or in .pth."
        )
    if path.exists() and f'"kind": "{KIND}"'.encode() not in read_bytes(path, MAX_DOCUMENT_BYTES):
        raise SpeckDetError(
            f"{path} is no export of SpeckDet's, so it won't be replaced. Move it, or choose "
            "another name."
        )
    if not hasattr(module, "detect"):
        raise SpeckDetError(
            f"A {type(module).__name__} has no `detect` to export as ONNX. Run its model file."
        )
    example = torch.full((1, info.scaling.channels, 72, 104), 114.0)
    graph = trace(_Graph(deepcopy(module)), example, size_axes=(2, 3))
    onnx.helper.set_model_props(
        graph, {HEADER_KEY: write_header(KIND, FORMAT_VERSION, asdict(info))}
    )

    with whole_file(path) as partial:
        partial.write_bytes(graph.SerializeToString())
        images = [_spots(size, info.scaling.channels) for size in CHECK_SIZES]
        expected = TorchNetwork(module, "cpu", mixed_precision=False)(images, 0)
        exported = ExportedNetwork(partial, "cpu")(images, 0)
        if not all(map(agree, expected, exported)):
            raise SpeckDetError(
                f"The exported graph does not give the model's detections, so {path} was not "
                "written. Run the model file itself."
            )
    return sum(map(len, expected))


def agree(first: Detections, second: Detections) -> bool:
    """Rounding may tip a rare box over the threshold, or through NMS, in one and not the other."""
    rows, columns, iou = first.sized(10).overlaps(second.sized(10))
    same = (
        (iou > 0.99)
        & (first.classes[rows] == second.classes[columns])
        & (abs(first.scores[rows] - second.scores[columns]) < 1e-3)
    )
    most = max(len(first), len(second))
    return len(set(rows[same])) >= most - (most + 40) // 50


def _spots(size: tuple[int, int], channels: int) -> np.ndarray:
    """Bright and dark crosses of an object's size on mottled ground, to draw some detections."""
    rng = np.random.default_rng(size)
    grey = cv2.GaussianBlur(rng.normal(90, 40, size).astype(np.float32), (0, 0), 1.5)
    for _ in range(size[0] * size[1] // 700):
        centre = rng.integers(size[::-1]).tolist()
        value = float(rng.choice([10, 230, 250]))
        for axes in rng.integers(1, [8, 4], (rng.integers(1, 3), 2)).tolist():
            cv2.ellipse(grey, centre, axes, rng.uniform(0, 180), 0, 360, value, -1)
    return grey[..., None] + rng.normal(0, 3, (*size, channels)).astype(np.float32)
