"""The model file: weights, and everything else that it takes to use them."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import torch
from torch import nn

from speckdet.config.building import build
from speckdet.errors import SpeckDetError
from speckdet.model_files.architecture import revive
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import find_model
from speckdet.model_files.stored_graph import BYTE_GRAPH, FLOAT_GRAPH, FORMAT_VERSION, KIND
from speckdet.model_files.tensor_file import Tensors, read_tensors, write_tensors
from speckdet.words import counted


def save_model(
    path: Path,
    weights: Mapping[str, torch.Tensor],
    info: ModelInfo,
    graphs: Mapping[str, bytes] | None = None,
) -> None:
    stored = {
        name: torch.frombuffer(bytearray(g), dtype=torch.uint8)
        for name, g in (graphs or {}).items()
    }
    write_tensors(path, KIND, FORMAT_VERSION, {**weights, **stored}, asdict(info))


def read_model(name: str | Path) -> tuple[Tensors, ModelInfo]:
    path = find_model(name)
    tensors, header = read_tensors(path, KIND, FORMAT_VERSION)
    weights = {name: t for name, t in tensors.items() if name not in (FLOAT_GRAPH, BYTE_GRAPH)}
    return weights, ModelInfo.from_header(header, path)


def load_model(name: str | Path) -> tuple[nn.Module, ModelInfo]:
    """The file's own architecture, with its weights. None of the file's content is run as code."""
    weights, info = read_model(name)
    try:
        model = build(revive(info.architecture))
    except Exception as error:  # The blocks' constructors are handed a stranger's arguments.
        raise SpeckDetError(
            f"{find_model(name)} is refused: {error}. If the model has parts of your own, pass "
            "its config with --config-file."
        ) from error
    if not isinstance(model, nn.Module):
        raise SpeckDetError(f"{find_model(name)} is refused: its architecture is not a model.")
    load_weights(model, weights, find_model(name))
    return model, info


def load_weights(model: nn.Module, weights: Mapping[str, torch.Tensor], source: Path | str) -> None:
    """Anything missing, left over or of another shape is an error."""
    expected = model.state_dict()
    faults = [f"{name} is missing" for name in expected if name not in weights]
    faults += [f"{name} is left over" for name in weights if name not in expected]
    faults += [
        f"{name} is {list(weights[name].shape)}, not {list(expected[name].shape)}"
        for name in expected
        if name in weights and weights[name].shape != expected[name].shape
    ]
    if faults:
        raise SpeckDetError(
            f"{source} does not fit the model, in {counted(len(faults), 'tensor')}: "
            f"{'; '.join(faults[:3])}. Use weights of the same architecture."
        )
    model.load_state_dict(weights)
