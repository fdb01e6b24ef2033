"""Which back end runs a model."""

from pathlib import Path

from speckdet.errors import SpeckDetError
from speckdet.inference.backends import Network
from speckdet.inference.backends.onnx_runtime import ExportedNetwork, StoredNetwork, repaired
from speckdet.inference.pipeline import MOST_THREADS
from speckdet.machine import TRAINING_INSTALL, cores, gpu_is_visible, has_training_install, launched
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import is_exported
from speckdet.model_files.stored_graph import (
    BYTE_GRAPH,
    FLOAT_GRAPH,
    FORMAT_VERSION,
    KIND,
    graphs_among,
)
from speckdet.model_files.tensor_file import read_tensors

#: A core gets through so many pixels in 8 bits while torch loads and CUDA starts, in about 9 s.
_PIXELS_PER_CORE = 225e6


def load_network(path: Path, device: str, reduced_precision: bool) -> tuple[Network, ModelInfo]:
    """The graph in the model file if it has one, unless a GPU is asked for. Otherwise torch."""
    if is_exported(path):
        exported = ExportedNetwork(path, device)
        return exported, exported.info
    weights, header = read_tensors(path, KIND, FORMAT_VERSION, "np")
    info = ModelInfo.from_header(header, path)
    graphs = graphs_among(weights)
    graph = (graphs.get(BYTE_GRAPH) if reduced_precision else None) or graphs.get(FLOAT_GRAPH)
    # Under torchrun, torch has been loaded and CUDA started.
    if graph and (device == "cpu" or (device == "auto" and not (launched() and torch_has_a_gpu()))):
        precision = "int8" if graph is graphs.get(BYTE_GRAPH) else "float32"
        return StoredNetwork(repaired(graph, info), path, precision, weights), info
    if not has_training_install():
        if not graphs:
            raise SpeckDetError(
                f"{path}: This kind of model {TRAINING_INSTALL} With that, `speckdet export` makes "
                "a file that needs neither."
            )
        how = "on a GPU" if graph else "in float32"
        raise SpeckDetError(f"{path}: Running it {how} {TRAINING_INSTALL}")
    from speckdet.inference.backends.pytorch import TorchNetwork
    from speckdet.model_files.model_file import load_model

    return TorchNetwork(load_model(path)[0], device, reduced_precision), info


def is_worth_a_gpu(pixels: float, precision: str) -> bool:
    """Whether a stored graph would take longer over so many pixels than a GPU takes to start."""
    threads = min(cores(), MOST_THREADS)
    return pixels * (1 if precision == "int8" else 2) > _PIXELS_PER_CORE * threads


def torch_has_a_gpu() -> bool:
    if not (gpu_is_visible() and has_training_install()):
        return False
    from speckdet.modeling.devices import choose_device

    return choose_device().type != "cpu"
