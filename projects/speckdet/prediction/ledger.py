"""Which input each file in an output folder came from, and whether it is finished."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

from speckdet.files import digest, read_json, whole_file, write_json
from speckdet.imagery.sources import Source, source_files, source_name, source_path
from speckdet.own_files import PREVIEW_SUFFIX, RECORDS, untouched
from speckdet.prediction.formats import OUTPUT_FORMATS

_SUFFIXES = [PREVIEW_SUFFIX, *(format.suffix for format in OUTPUT_FORMATS.values())]


class Ledger:
    """`job` is JSON for all but the input that shapes a result: the model and the options."""

    def __init__(self, folder: Path, job: Any):
        self.folder = folder
        self._job = hashlib.sha256(json.dumps(job).encode()).hexdigest()

    def names(self, inputs: Sequence[Source]) -> list[str]:
        """Each input's stem, with a tag of its path where that would overwrite another's file."""
        taken, names = set(), []
        for source in inputs:
            stem = source_path(source).stem.removesuffix(".SAFE").removesuffix(".stac")
            tagged = f"{stem}-{hashlib.sha256(os.fsencode(_identity(source))).hexdigest()[:8]}"
            choices = chain([stem, tagged], (f"{tagged}-{number}" for number in count(2)))
            names.append(
                next(n for n in choices if n.casefold() not in taken and self._free(n, source))
            )
            taken.add(names[-1].casefold())
        return names

    def finished(self, source: Source, name: str) -> dict[str, Any] | None:
        """What `finish` was given, if the same job did the same input and its files are there."""
        record = self._read(name)
        outcome = record.get("outcome")
        if outcome and record["work"] == self._work(source):
            return outcome if all((self.folder / f).exists() for f in outcome["files"]) else None
        return None

    @contextmanager
    def writing(self, source: Source, name: str, suffix: str) -> Iterator[Path]:
        """A file is on record before it appears, so a killed run leaves none that looks foreign."""
        with whole_file(self.folder / f"{name}{suffix}") as partial:
            yield partial
            written = self._read(name).get("written", {})
            written.setdefault(f"{name}{suffix}", []).append(digest(partial))
            write_json(self._path(name), {"source": _identity(source), "written": written})

    def finish(self, source: Source, name: str, outcome: dict[str, Any]) -> None:
        record = self._read(name)
        record["written"] |= {file: record["written"][file][-1:] for file in outcome["files"]}
        write_json(self._path(name), {**record, "work": self._work(source), "outcome": outcome})

    def _free(self, name: str, source: Source) -> bool:
        # Files are listed before the record is read, since another process may be writing both.
        present = [
            file for suffix in _SUFFIXES if (file := self.folder / f"{name}{suffix}").exists()
        ]
        record, own = self._read(name), _identity(source)
        return (
            not name.endswith(".coco")
            and record.get("source", own) == own
            and all(untouched(file, record) for file in present)
        )

    def _work(self, source: Source) -> list[Any]:
        found = [file.stat() for file in source_files(source) if file.exists()]
        return [self._job, *(value for s in found for value in (s.st_size, s.st_mtime_ns))]

    def _read(self, name: str) -> dict[str, Any]:
        return read_json(self._path(name)) if self._path(name).exists() else {}

    def _path(self, name: str) -> Path:
        return self.folder / RECORDS / f"{name}.json"


def _identity(source: Source) -> str:
    return source_name(source) if isinstance(source, str) else str(source_path(source).resolve())
