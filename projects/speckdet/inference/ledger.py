"""Which input each file in an output folder came from, and whether it is finished."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from speckdet.data.tree import PREVIEW_SUFFIX
from speckdet.files import read_json, write_json
from speckdet.inference.writers import FORMATS

_SUFFIXES = [PREVIEW_SUFFIX, *(format.suffix for format in FORMATS.values())]


class Ledger:
    """`job` is JSON for all but the input that shapes a result: the model and the options."""

    def __init__(self, folder: Path, job: Any):
        self.folder = folder
        self._job = hashlib.sha256(json.dumps(job).encode()).hexdigest()

    def names(self, inputs: Sequence[Path]) -> list[str]:
        """Each input's stem, with a tag of its path where that would overwrite another's file."""
        taken, names = set(), []
        for path in inputs:
            name = path.stem
            # Existence is read before ownership, which another process records before it writes.
            exists = any((self.folder / f"{name}{suffix}").exists() for suffix in _SUFFIXES)
            owner = self._read(name).get("source")
            foreign = owner != str(path.resolve()) if owner else exists
            if foreign or name.casefold() in taken or name.endswith(".coco"):
                name += "-" + hashlib.sha256(bytes(path.resolve())).hexdigest()[:8]
            taken.add(name.casefold())
            names.append(name)
        return names

    def finished(self, path: Path, name: str) -> dict[str, Any] | None:
        """What `record` was given, if the same job did the same input and its files are there."""
        entry = self._read(name)
        outcome = entry.pop("outcome", None)
        if outcome and entry == self._identity(path):
            return outcome if all((self.folder / f).exists() for f in outcome["files"]) else None
        return None

    def record(self, path: Path, name: str, outcome: dict[str, Any] | None) -> None:
        write_json(self._path(name), {**self._identity(path), "outcome": outcome})

    def _identity(self, path: Path) -> dict[str, Any]:
        status = path.stat()
        return {
            "source": str(path.resolve()),
            "state": [status.st_size, status.st_mtime_ns],
            "job": self._job,
        }

    def _read(self, name: str) -> dict[str, Any]:
        return read_json(self._path(name)) if self._path(name).exists() else {}

    def _path(self, name: str) -> Path:
        return self.folder / ".predicted" / f"{name}.json"
