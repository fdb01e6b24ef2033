"""Which input each file in an output folder came from, and whether it is finished."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, count
from pathlib import Path
from typing import Any

from speckdet.files import digest, whole_file
from speckdet.imagery.io.sources import Source, source_files, source_name, source_path
from speckdet.own_files import PREVIEW_SUFFIX, RECORDS, Writer, read_record, untouched
from speckdet.prediction.formats import OUTPUT_FORMATS

_SUFFIXES = [PREVIEW_SUFFIX, *(format.suffix for format in OUTPUT_FORMATS.values())]


class Ledger:
    """`job` is JSON for all but the input that shapes a result: the model and the options."""

    def __init__(self, folder: Path, job: Any):
        self.folder = folder
        self._job = hashlib.sha256(json.dumps(job).encode()).hexdigest()
        self.changed_a_result = False

    def names(self, inputs: Sequence[Source]) -> list[str]:
        """Each input's stem, with a tag of its path where that would overwrite another's file."""
        taken = set()
        names = []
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
        """What `write` was given, if the same job did the same input and its files are there."""
        record = self._read(name)
        outcome = record.get("outcome")
        if not outcome or record["work"] != self._work(source):
            return None
        files = [self.folder / file for file in outcome["files"]]
        latest = all(f.exists() and digest(f) == record["written"][f.name][-1] for f in files)
        return outcome if latest else None

    def write(
        self, source: Source, name: str, writers: Mapping[str, Writer], counts: dict[str, int]
    ) -> dict[str, Any]:
        """`writers` are by suffix. The files are on record before they appear, so a killed run
        leaves none that looks foreign. A result that has changed is not left in other formats.
        """
        outcome = {"counts": counts, "files": [f"{name}{suffix}" for suffix in writers]}
        written = self._read(name).get("written", {})
        with ExitStack() as files:
            for suffix, write in writers.items():
                path = self.folder / f"{name}{suffix}"
                partial = files.enter_context(whole_file(path, durable=False))
                write(partial)
                before = [digest(path)] if path.name in written and path.exists() else []
                written[path.name] = [*before, digest(partial)]
            if len(set(written[f"{name}{next(iter(writers))}"])) > 1:
                self.changed_a_result = True
                for stale in (self.folder / f"{name}{s}" for s in _SUFFIXES if s not in writers):
                    if untouched(stale, {"written": written}):
                        stale.unlink()
            record = {"source": _identity(source), "written": written, "work": self._work(source)}
            with whole_file(self._path(name), durable=False) as partial:
                partial.write_text(json.dumps({**record, "outcome": outcome}))
        return outcome

    def _free(self, name: str, source: Source) -> bool:
        # Files are listed before the record is read, since another process may be writing both.
        present = [
            file for suffix in _SUFFIXES if (file := self.folder / f"{name}{suffix}").exists()
        ]
        record = self._read(name)
        own = _identity(source)
        return (
            not name.endswith(".coco")
            and record.get("source", own) == own
            and all(untouched(file, record) for file in present)
        )

    def _work(self, source: Source) -> list[Any]:
        found = [file.stat() for file in source_files(source) if file.exists()]
        return [self._job, *(value for s in found for value in (s.st_size, s.st_mtime_ns))]

    def _read(self, name: str) -> dict[str, Any]:
        return read_record(self._path(name))

    def _path(self, name: str) -> Path:
        return self.folder / RECORDS / f"{name}.json"


def _identity(source: Source) -> str:
    return source_name(source) if isinstance(source, str) else str(source_path(source).resolve())
