"""Detectron2's .pth and .pkl files. Reading one runs nothing that it names."""

import pickle
import zipfile
from collections import OrderedDict
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.checkpoint.c2_model_loading import align_and_update_state_dicts
from detectron2.utils.file_io import PathManager

from speckdet.errors import SpeckDetError
from speckdet.files import whole_file
from speckdet.model_files.header import HEADER_KEY, read_header, write_header
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.stored_graph import FORMAT_VERSION, KIND
from speckdet.model_files.tensor_file import Tensors

#: What a trainer saves beside the weights, such as a schedule's settings or a NumPy number.
_BESIDE_WEIGHTS = (
    *("omegaconf.", "numpy.", "typing.", "fvcore.", "collections.defaultdict"),
    *(f"builtins.{name}" for name in ("dict", "list", "int", "object")),
)
_FOR_ARRAYS: dict[str, Any] = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "numpy._reconstruct": np.zeros(0).__reduce__()[0],
    "numpy.scalar": np.float32().__reduce__()[0],
    "numpy._frombuffer": np.zeros(1).__reduce_ex__(5)[0],
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "collections.OrderedDict": OrderedDict,
}


class Weights(NamedTuple):
    tensors: Tensors
    info: ModelInfo | None  # if SpeckDet wrote them
    #: The names are Caffe2's or those of a bare backbone, and have to be matched with a model's.
    needs_matching: bool = False
    from_caffe2: bool = False

    def named_as(self, expected: Tensors) -> Tensors:
        if not self.needs_matching:
            return self.tensors
        return align_and_update_state_dicts(expected, self.tensors, c2_conversion=self.from_caffe2)


class _Unread:
    """Stands in for an object that is of no use here."""

    def __init__(self, *_: Any):
        pass

    def __setstate__(self, _: Any) -> None:
        pass


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (key := f"{module.partition('.')[0]}.{name}") not in _FOR_ARRAYS:
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return _FOR_ARRAYS[key]


def read_weights(source: str) -> Weights:
    PathManager.set_logging(False)
    if not (path := Path(PathManager.get_local_path(source)).expanduser()).is_file():
        raise SpeckDetError(f"No weights at {source}. Check the path.")
    try:
        content = _pickled(path) if path.suffix.lower() == ".pkl" else _saved(path)
        table = content.get("model", content.get("blobs", content))
        tensors = {
            name.removeprefix("module."): torch.as_tensor(values)
            for name, values in table.items()
            if isinstance(values, np.ndarray | torch.Tensor) and not name.endswith("_momentum")
        }
    except Exception as error:  # From zip, pickle and torch.
        raise SpeckDetError(
            f"{source} is refused: it is damaged, or holds more than weights and could run code. "
            "Use a file that Detectron2's checkpointer or its model zoo wrote."
        ) from error
    from_caffe2 = path.suffix.lower() == ".pkl" and content.get("__author__", "Caffe2") == "Caffe2"
    needs_matching = from_caffe2 or bool(content.get("matching_heuristics"))
    info = None
    if HEADER_KEY in content:
        header = read_header(path, content[HEADER_KEY], KIND, FORMAT_VERSION)
        info = ModelInfo.from_header(header, path)
    return Weights(tensors, info, needs_matching, from_caffe2)


def write_weights(path: Path, tensors: Tensors, info: ModelInfo) -> None:
    """For `DetectionCheckpointer`, which passes over the header."""
    if path.exists() and not _is_ours(path):
        raise SpeckDetError(
            f"{path} is no export of SpeckDet's, so it won't be replaced. Move it, or choose "
            "another name."
        )
    with whole_file(path) as partial, partial.open("wb") as file:
        header = write_header(KIND, FORMAT_VERSION, asdict(info))
        torch.save({"model": tensors, HEADER_KEY: header}, file)


def _is_ours(path: Path) -> bool:
    try:
        return read_weights(str(path)).info is not None
    except SpeckDetError:
        return False


def _pickled(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return _ArraysOnly(file, encoding="latin1").load()


def _saved(path: Path) -> dict[str, Any]:
    is_zip = zipfile.is_zipfile(path)  # Only such a file can list what it names.
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else []
    with torch.serialization.safe_globals(
        [(_Unread, name) for name in names if name.startswith(_BESIDE_WEIGHTS)]
    ):
        return torch.load(path, map_location="cpu", weights_only=True)
