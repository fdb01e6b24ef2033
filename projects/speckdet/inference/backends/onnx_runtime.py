"""Tiles to detections with ONNX Runtime."""

import os
from pathlib import Path
from types import ModuleType

import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.files import MAX_DOCUMENT_BYTES, read_bytes
from speckdet.model_files.header import HEADER_KEY, read_header
from speckdet.model_files.info import ModelInfo
from speckdet.structures.detections import Detections

FORMAT_VERSION = 2
KIND = "exported model"
INSTALL_HINT = 'ONNX needs more packages. In a clone of SpeckDet, run: pip install ".[onnx]"'


def import_onnxruntime() -> ModuleType:
    """Unless it is told not to before it loads, it reports usage to its maker."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise SpeckDetError(INSTALL_HINT) from error
    return onnxruntime


class OnnxNetwork:
    batch_pixels = 0  # The graph takes one tile at a time.

    def __init__(self, path: Path, device: str = "auto"):
        onnxruntime = import_onnxruntime()
        has_gpu = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        if device not in ("auto", "cpu") and not (device == "cuda" and has_gpu):
            raise SpeckDetError(f"ONNX Runtime can't use the device {device}. Use auto or cpu.")
        providers = ["CUDAExecutionProvider"] * (has_gpu and device != "cpu") + [
            "CPUExecutionProvider"
        ]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # From bytes, so that the file can't name other files as its data.
        content = read_bytes(path, MAX_DOCUMENT_BYTES)
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers)
        except Exception as error:  # Its errors have no common base class.
            raise SpeckDetError(f"{path} is cut short, or is not ONNX. Export it again.") from error
        text = self._session.get_modelmeta().custom_metadata_map.get(HEADER_KEY)
        self.info = ModelInfo.from_header(read_header(path, text, KIND, FORMAT_VERSION), path)

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        results = []
        for pixels in tiles:
            image = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)[None]
            inputs = {"image": image, "threshold": np.array(threshold, np.float32)}
            found = Detections(*self._session.run(None, inputs))
            results.append(found[found.areas > 0])
        return results
