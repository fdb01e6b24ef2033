"""Which input each result in an output folder came from, and whether it is still good."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from speckdet.imagery.io.arrays import ArrayScene
from speckdet.imagery.io.sources import Source, source_name, source_path
from speckdet.own_files import PREVIEW_SUFFIX, OwnFiles, Writer
from speckdet.prediction.formats import INPUT_FORMATS

_SUFFIXES = [PREVIEW_SUFFIX, *(format.suffix for format in INPUT_FORMATS.values())]


class Ledger:
    """`settings` are JSON for all but the input that shapes a result: the model and the options."""

    def __init__(self, folder: Path, settings: Any):
        self.folder = folder
        self._settings = _digest(json.dumps(settings))
        self.changed_a_result = False

    def names(self, inputs: Sequence[Source]) -> list[str]:
        """Each input's stem, with a tag of its path where that would overwrite another's file."""
        taken = set()
        names = []
        for source in inputs:
            stem = source_path(source).stem.removesuffix(".SAFE").removesuffix(".stac")
            tagged = f"{stem}-{_digest(_identity(source))[:8]}"
            choices = chain([stem, tagged], (f"{tagged}-{number}" for number in count(2)))
            names.append(
                next(n for n in choices if n.casefold() not in taken and self._free(n, source))
            )
            taken.add(names[-1].casefold())
        return names

    def finished(self, name: str, fingerprint: str | None) -> dict[str, Any] | None:
        """What `write` returned, if the settings, the input and the results are unchanged."""
        files = OwnFiles(self.folder, name=name)
        if fingerprint is None or files.notes.get("work") != [self._settings, fingerprint]:
            return None
        outcome = files.notes["outcome"]
        return outcome if all(map(files.up_to_date, outcome["files"])) else None

    def write(
        self,
        source: Source,
        name: str,
        fingerprint: str | None,
        writers: Mapping[str, Writer],
        outcome: dict[str, Any],
    ) -> dict[str, Any]:
        """`writers` are by suffix, the main result first. Returns `outcome` with its "files".

        A result that has changed is not left in other formats.
        """
        files = OwnFiles(self.folder, name=name)
        earlier = files.notes.get("outcome")
        before = earlier and files.written_digest(earlier["files"][0])
        named = {f"{name}{suffix}": write for suffix, write in writers.items()}
        outcome = outcome | {"files": list(named)}
        work = [self._settings, fingerprint]
        files.write(named, {"source": _identity(source), "work": work, "outcome": outcome})
        if before and before != files.written_digest(outcome["files"][0]):
            self.changed_a_result = True
            files.remove_all_but(named)
        return outcome

    def _free(self, name: str, source: Source) -> bool:
        files = OwnFiles(self.folder, name=name)
        present = [
            name + suffix for suffix in _SUFFIXES if (self.folder / f"{name}{suffix}").exists()
        ]
        identity = _identity(source)
        return (
            not name.endswith(".coco")
            and files.notes.get("source", identity) == identity
            and all(map(files.untouched, present))
        )


def _identity(source: Source) -> str:
    if isinstance(source, ArrayScene):
        return source.digest
    if not isinstance(source, str):
        return str(source_path(source).resolve())
    # A query may choose the image, and may hold a secret.
    query = urlsplit(source).query
    return f"{source_name(source)}?{_digest(query)}" if query else source_name(source)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
