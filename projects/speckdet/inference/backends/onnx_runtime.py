"""Tiles to detections with ONNX Runtime."""

import logging
import os
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.files import MAX_DOCUMENT_BYTES, read_bytes
from speckdet.inference.tiling import ALIGNMENT
from speckdet.machine import cores
from speckdet.model_files.header import HEADER_KEY, read_header
from speckdet.model_files.info import ModelInfo
from speckdet.structures.detections import Detections

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
KIND = "exported model"
#: In a stored graph's metadata: the multiple that its input's sides are padded to, and with what.
MULTIPLE_KEY, PADDING_KEY = "multiple", "padding"


def import_onnxruntime() -> ModuleType:
    """Unless it is told not to before it loads, it reports usage to its maker."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def _session(content: bytes, source: Path, device: str, threads: int) -> Any:
    runtime = import_onnxruntime()
    has_gpu = "CUDAExecutionProvider" in runtime.get_available_providers()
    if device not in ("auto", "cpu") and not (device == "cuda" and has_gpu):
        raise SpeckDetError(f"ONNX Runtime can't use the device {device}. Use auto or cpu.")
    gpu = ["CUDAExecutionProvider"] if has_gpu and device != "cpu" else []
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads
    # A graph may name other files as its weights. They would be looked for under this path, which
    # is a file and no folder.
    folder_key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(folder_key, __file__)
    try:
        with redirect_stdout(None):  # It prints there when it falls back to the CPU.
            session = runtime.InferenceSession(content, options, [*gpu, "CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common base class.
        raise SpeckDetError(f"{source} is cut short, or is not ONNX. Export it again.") from error
    session.disable_fallback()  # Else a fault in a run would do so too, and as quietly.
    if gpu and gpu[0] not in session.get_providers():
        logger.warning(
            "ONNX Runtime could not start on the GPU, so the CPU will do the work. Check that its "
            "CUDA and cuDNN libraries are installed."
        )
    return session


class ExportedNetwork:
    """What `speckdet export` wrote."""

    batch_pixels = threads = 0  # The graph takes one tile at a time, with all cores on it.

    def __init__(self, path: Path, device: str = "auto"):
        self._session = _session(read_bytes(path, MAX_DOCUMENT_BYTES), path, device, cores())
        text = self._session.get_modelmeta().custom_metadata_map.get(HEADER_KEY)
        self.info = ModelInfo.from_header(read_header(path, text, KIND, FORMAT_VERSION), path)

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        images = (np.ascontiguousarray(tile.transpose(2, 0, 1), np.float32) for tile in tiles)
        return [_run(self._session, image, threshold, tile) for image, tile in zip(images, tiles)]


class StoredNetwork:
    """The graph in a model file. Each core takes its own tile, which beats sharing one."""

    batch_pixels = 0

    def __init__(self, graph: bytes, source: Path, precision: str = "float32"):
        self.precision = precision
        self._session = _session(graph, source, "cpu", threads=1)
        self.threads = cores()
        about = self._session.get_modelmeta().custom_metadata_map
        self._multiple = int(about.get(MULTIPLE_KEY, ALIGNMENT))
        self._padding = int(about.get(PADDING_KEY, 0))
        self._type = np.uint8 if "uint8" in self._session.get_inputs()[0].type else np.float32

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        return [_run(self._session, self._padded(tile), threshold, tile) for tile in tiles]

    def _padded(self, tile: np.ndarray) -> np.ndarray:
        if self._type == np.uint8 != tile.dtype:
            tile = tile.round().clip(0, 255)
        height, width, channels = tile.shape
        sides = [side + -side % self._multiple for side in (height, width)]
        if sides == [height, width]:
            return np.ascontiguousarray(tile, self._type)
        padded = np.full((*sides, channels), self._padding, self._type)
        padded[:height, :width] = tile
        return padded


def _run(session: Any, image: np.ndarray, threshold: float, tile: np.ndarray) -> Detections:
    inputs = {"image": image[None], "threshold": np.array(threshold, np.float32)}
    found = Detections(*session.run(None, inputs))
    size = tile.shape[1::-1]
    return found.clip(*size)[found.share_inside(*size) > 0]
