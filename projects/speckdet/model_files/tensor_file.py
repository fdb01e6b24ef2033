"""The container of model files and checkpoints: safetensors, with a versioned JSON header.

Reading one as NumPy arrays needs no torch.
"""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from safetensors import SafetensorError, safe_open

from speckdet.files import write_bytes
from speckdet.model_files.header import HEADER_KEY, DamagedFileError, read_header, write_header

if TYPE_CHECKING:
    import torch

Tensors = dict[str, "torch.Tensor"]


def write_tensors(
    path: Path,
    kind: str,
    version: int,
    tensors: Mapping[str, "torch.Tensor"],
    header: dict[str, Any],
) -> None:
    import safetensors.torch

    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    metadata = {HEADER_KEY: write_header(kind, version, {"checksum": _checksum(plain), **header})}
    write_bytes(path, safetensors.torch.save(plain, metadata))


def read_tensors(
    path: Path, kind: str, version: int, framework: Literal["pt", "np"] = "pt"
) -> tuple[dict[str, Any], dict[str, Any]]:
    remedy = "Copy it again from where it came."
    try:
        with safe_open(path, framework) as file:
            header = read_header(path, (file.metadata() or {}).get(HEADER_KEY), kind, version)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, TypeError) as error:
        raise DamagedFileError(
            f"{path} is cut short, or is not a safetensors file ({error}). Pickled files such as "
            f".pth and .pkl are never opened, since they can run code. {remedy}"
        ) from error
    if header.pop("checksum", None) != _checksum(tensors):
        raise DamagedFileError(f"{path} is damaged: its checksum does not match. {remedy}")
    if framework == "pt":  # They are mapped from the file, which a run may replace.
        tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    return tensors, header


def _checksum(tensors: Mapping[str, Any]) -> int:
    checksum = 0
    for name in sorted(tensors):
        flat = tensors[name].reshape(-1)
        content = flat if hasattr(flat, "tobytes") else flat.view(_byte_type()).numpy()
        checksum = zlib.crc32(content.data, checksum)
    return checksum


def _byte_type() -> "torch.dtype":
    import torch

    return torch.uint8
