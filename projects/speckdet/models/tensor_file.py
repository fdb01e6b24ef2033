"""The container of model files and checkpoints: safetensors, with a versioned JSON header."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from speckdet import __version__
from speckdet.errors import SpeckDetError
from speckdet.files import write_bytes

Tensors = dict[str, torch.Tensor]


class DamagedFileError(SpeckDetError):
    pass


def write_tensors(
    path: Path, kind: str, version: int, tensors: Mapping[str, torch.Tensor], header: dict[str, Any]
) -> None:
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    stamp = {"kind": kind, "format_version": version, "speckdet_version": __version__}
    metadata = {"speckdet": json.dumps({**stamp, "checksum": _checksum(plain), **header})}
    write_bytes(path, safetensors.torch.save(plain, metadata))


def read_tensors(path: Path, kind: str, version: int) -> tuple[Tensors, dict[str, Any]]:
    remedy = "Copy it again from where it came."
    try:
        with safe_open(path, "pt") as file:
            header = read_header(path, (file.metadata() or {}).get("speckdet"), kind, version)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise DamagedFileError(
            f"{path} is cut short, or is not a safetensors file ({error}). Pickled files such as "
            f".pth and .pkl are never opened, since they can run code. {remedy}"
        ) from error
    if header.pop("checksum", None) != _checksum(tensors):
        raise DamagedFileError(f"{path} is damaged: its checksum does not match. {remedy}")
    return tensors, header


def read_header(path: Path, text: str | None, kind: str, version: int) -> dict[str, Any]:
    try:
        header = json.loads(text or "")
        found_kind, found_version = header.pop("kind"), int(header.pop("format_version"))
        writer = header.pop("speckdet_version")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedFileError(
            f"{path} is not a SpeckDet {kind}. `speckdet train` writes one into its run folder."
        ) from error
    if found_kind != kind:
        raise SpeckDetError(f"{path} is a {found_kind}. Pass a {kind} instead.")
    if found_version > version:
        raise SpeckDetError(
            f"{path} has format {found_version}, from SpeckDet {writer}, and this release reads up "
            f"to format {version}. Upgrade SpeckDet."
        )
    return header


def _checksum(tensors: Tensors) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
