"""The container of model files and checkpoints: safetensors, with a versioned JSON header."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from speckdet.files import write_bytes
from speckdet.model_files.header import HEADER_KEY, DamagedFileError, read_header, write_header

Tensors = dict[str, torch.Tensor]


def write_tensors(
    path: Path, kind: str, version: int, tensors: Mapping[str, torch.Tensor], header: dict[str, Any]
) -> None:
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    metadata = {HEADER_KEY: write_header(kind, version, {"checksum": _checksum(plain), **header})}
    write_bytes(path, safetensors.torch.save(plain, metadata))


def read_tensors(path: Path, kind: str, version: int) -> tuple[Tensors, dict[str, Any]]:
    remedy = "Copy it again from where it came."
    try:
        with safe_open(path, "pt") as file:
            header = read_header(path, (file.metadata() or {}).get(HEADER_KEY), kind, version)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise DamagedFileError(
            f"{path} is cut short, or is not a safetensors file ({error}). Pickled files such as "
            f".pth and .pkl are never opened, since they can run code. {remedy}"
        ) from error
    if header.pop("checksum", None) != _checksum(tensors):
        raise DamagedFileError(f"{path} is damaged: its checksum does not match. {remedy}")
    return tensors, header


def _checksum(tensors: Tensors) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
