"""Tiles to detections with ONNX Runtime."""

import logging
import os
import threading
from collections.abc import Mapping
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
MULTIPLE_KEY = "multiple"
PADDING_KEY = "padding"
#: Likewise, the `brightness` under which a tile is too dark for 8 bits, and its default.
DARK_KEY = "dark_below"
DARK_BELOW = 50


def import_onnxruntime() -> ModuleType:
    """Unless it is told not to before it loads, it reports usage to its maker."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def brightness(tile: np.ndarray) -> float:
    """The median of the first three channels, or less if a part of the tile is far darker.

    Pure black is a collar, and doesn't count.
    """
    # Band by band is several times as fast as a mean over the last axis.
    grey = np.mean(list(tile[::8, ::8, :3].transpose(2, 0, 1)), axis=0, dtype=np.float32)
    if not grey.any():
        return 0.0
    darkest_tenth, median = np.percentile(grey[grey > 0], [10, 50])
    return float(min(median, 2 * darkest_tenth))


def repaired(graph: bytes, info: ModelInfo) -> bytes:
    """The oriented graphs of release 0.4.0 fail on a tile without objects."""
    if info.shape != "oriented":
        return graph
    from speckdet.inference.backends.graph_edits import with_positive_axes  # onnx is slow to load.

    return with_positive_axes(graph)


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
        content = read_bytes(path, MAX_DOCUMENT_BYTES)
        self._session = _session(content, path, device, cores())
        text = self._session.get_modelmeta().custom_metadata_map.get(HEADER_KEY)
        self.info = ModelInfo.from_header(read_header(path, text, KIND, FORMAT_VERSION), path)
        if (sound := repaired(content, self.info)) != content:
            self._session = _session(sound, path, device, cores())

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        images = (np.ascontiguousarray(tile.transpose(2, 0, 1), np.float32) for tile in tiles)
        return [_run(self._session, image, threshold, tile) for image, tile in zip(images, tiles)]


class StoredNetwork:
    """The graph in a model file. Each core takes its own tile, which beats sharing one.

    In a dark tile, the rounding of 8-bit weights outweighs the objects' faint contrast. Given the
    model's `weights`, a graph that takes bytes therefore runs such tiles in float32.
    """

    batch_pixels = 0

    def __init__(
        self,
        graph: bytes,
        source: Path,
        precision: str = "float32",
        weights: Mapping[str, np.ndarray] | None = None,
    ):
        self.precision = precision
        self._graph = graph
        self._source = source
        self._session = _session(graph, source, "cpu", threads=1)
        self.threads = cores()
        about = self._session.get_modelmeta().custom_metadata_map
        self._multiple = int(about.get(MULTIPLE_KEY, ALIGNMENT))
        self._padding = int(about.get(PADDING_KEY, 0))
        self._dark_below = float(about.get(DARK_KEY, DARK_BELOW))
        self._type = np.uint8 if "uint8" in self._session.get_inputs()[0].type else np.float32
        if self._type == np.uint8:  # In float32, it would take too much memory.
            self.large_tile = 1536
        self._weights = weights if self._type == np.uint8 else None
        self._float_session = None
        self._lock = threading.Lock()

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        return [
            _run(self._session_for(tile), self._padded(tile), threshold, tile) for tile in tiles
        ]

    def _session_for(self, tile: np.ndarray) -> Any:
        if not (self._weights and 0 < brightness(tile) < self._dark_below):
            return self._session
        from speckdet.inference.backends.graph_edits import in_float32  # onnx is slow to load.

        with self._lock:
            if self._float_session is None:
                graph = in_float32(self._graph, self._weights)
                self._float_session = _session(graph, self._source, "cpu", threads=1)
        return self._float_session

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
