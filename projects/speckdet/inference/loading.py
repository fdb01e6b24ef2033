"""Which back end runs a model."""

from pathlib import Path

from speckdet.errors import SpeckDetError
from speckdet.inference.backends import Network
from speckdet.inference.backends.onnx_runtime import ExportedNetwork, StoredNetwork, repaired
from speckdet.machine import TRAINING_INSTALL, gpu_is_visible, has_training_install
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import is_exported
from speckdet.model_files.stored_graph import (
    BYTE_GRAPH,
    FLOAT_GRAPH,
    FORMAT_VERSION,
    KIND,
    read_graphs,
)
from speckdet.model_files.tensor_file import read_tensors


def load_network(path: Path, device: str, reduced_precision: bool) -> tuple[Network, ModelInfo]:
    """On a CPU, the graph in the model file if it has one. Otherwise torch."""
    if is_exported(path):
        exported = ExportedNetwork(path, device)
        return exported, exported.info
    graphs, info = read_graphs(path)
    graph = (graphs.get(BYTE_GRAPH) if reduced_precision else None) or graphs.get(FLOAT_GRAPH)
    if graph and (device == "cpu" or (device == "auto" and not _torch_has_a_gpu())):
        precision = "int8" if graph is graphs.get(BYTE_GRAPH) else "float32"
        weights, _ = read_tensors(path, KIND, FORMAT_VERSION, "np")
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


def _torch_has_a_gpu() -> bool:
    if not (gpu_is_visible() and has_training_install()):
        return False
    from speckdet.modeling.devices import choose_device

    return choose_device().type != "cpu"
