"""The states of a user's hooks, as tensors of bytes for a checkpoint.

A state may hold whatever `torch.load` reads with `weights_only`, which runs no code, and NumPy's
numbers and arrays.
"""

import io
import logging
import pickle
from typing import Any

import numpy as np
import torch

from speckdet.model_files.tensor_file import Tensors

logger = logging.getLogger(__name__)
_PREFIX = "hooks/"
NUMPY_TYPES: list[Any] = [
    bytes,  # An empty array is pickled with it.
    np.ndarray,
    np.dtype,
    np.zeros(0).__reduce__()[0],
    np.float32().__reduce__()[0],
    *{type(np.dtype(code)) for code in np.typecodes["AllInteger"] + np.typecodes["Float"] + "?"},
]


def pack_hook_states(states: dict[str, Any]) -> Tensors:
    """One that could not be read back is left out, so that the run can still be resumed."""
    packed = {}
    for name, state in states.items():
        try:
            torch.save(state, file := io.BytesIO())
            _load(file.getvalue())
        except (pickle.PickleError, AttributeError, TypeError):
            logger.warning("The state of the hook %s is not plain data, so it is not saved.", name)
        else:
            packed[_PREFIX + name] = torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8)
    return packed


def unpack_hook_states(tensors: Tensors) -> dict[str, Any]:
    return {
        name.removeprefix(_PREFIX): _load(tensor.numpy().tobytes())
        for name, tensor in tensors.items()
        if name.startswith(_PREFIX)
    }


def _load(content: bytes) -> Any:
    with torch.serialization.safe_globals(NUMPY_TYPES):
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
