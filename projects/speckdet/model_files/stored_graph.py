"""The part of a model file that runs without torch: its network, as an ONNX graph."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from speckdet.model_files.info import ModelInfo
from speckdet.model_files.tensor_file import read_tensors

FORMAT_VERSION = 2
KIND = "model file"
#: The names of the tensor that holds the graph's bytes. A file has at most one of them.
FLOAT_GRAPH = "onnx:float32"
BYTE_GRAPH = "onnx:int8"


def read_graphs(path: Path) -> tuple[dict[str, bytes], ModelInfo]:
    arrays, header = read_tensors(path, KIND, FORMAT_VERSION, "np")
    return graphs_among(arrays), ModelInfo.from_header(header, path)


def graphs_among(arrays: Mapping[str, np.ndarray]) -> dict[str, bytes]:
    return {name: arrays[name].tobytes() for name in (FLOAT_GRAPH, BYTE_GRAPH) if name in arrays}
