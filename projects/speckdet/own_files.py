"""Telling SpeckDet's own output from a user's files, so that neither is taken for the other."""

import json
import os
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from speckdet.errors import SpeckDetError
from speckdet.files import digest, whole_file, write_json

#: Marks a whole folder as output.
OUTPUT_MARKER = ".speckdet"
RUN_RECORD = "run.json"
REPORT_NAME = "report.html"
#: In a folder that `predict` wrote to: one record per input, with the digests of its files.
RECORDS = ".predicted"
PREVIEW_SUFFIX = ".preview.jpg"
#: Under the output of `predict`: what it makes of several inputs together.
SUMMARY = "summary"
# No image's record has this name, since `predict` gives no input a name that ends so.
_COMMAND_RECORD = "commands.coco.json"

Writer = Callable[[Path], object]


def make_output_folder(folder: Path) -> None:
    """Marks it as SpeckDet's only if it is new or empty: a user's own folder may hold data."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / OUTPUT_MARKER).touch()


def read_record(path: Path) -> dict[str, Any]:
    """Empty if there is none, or a loss of power has cut it short."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}


def untouched(path: Path, record: dict[str, Any]) -> bool:
    """Whether a file is as `predict` wrote it. Once edited, it is the user's."""
    digests = record.get("written", {}).get(path.name)
    return bool(digests) and path.is_file() and digest(path) in digests


def predicted_files(folder: Path) -> dict[str, bool]:
    """The names of the files that `predict` wrote there, and whether each is untouched."""
    records = map(read_record, (folder / RECORDS).glob("[!.]*.json"))
    return {
        name: untouched(folder / name, record)
        for record in records
        for name in record.get("written", ())
    }


class OwnFiles:
    """Files of fixed names that a command writes into a folder, and may later replace."""

    def __init__(self, folder: Path, are_labels: bool = False):
        """Unless they `are_labels`, they are not read as data until the user has edited them."""
        self.folder = folder
        self._record = folder / RECORDS / (".labels" if are_labels else _COMMAND_RECORD)
        self._written = read_record(self._record).get("written", {})

    def claim(self, names: Iterable[str]) -> None:
        """Stops if any of these is there, and is not as we wrote it."""
        for name in names:
            path = self.folder / name
            if os.path.lexists(path) and not (
                path.is_file() and digest(path) in self._written.get(name, ())
            ):
                raise SpeckDetError(
                    f"{path} is not as SpeckDet wrote it, so it won't be replaced. Move it, or "
                    "choose another output folder."
                )

    def write(self, writers: Mapping[str, Writer]) -> None:
        """The files are on record before they appear."""
        self.claim(writers)
        with ExitStack() as files:
            for name, write in writers.items():
                path = self.folder / name
                write(partial := files.enter_context(whole_file(path, durable=False)))
                self._written[name] = [*([digest(path)] if path.exists() else []), digest(partial)]
            write_json(self._record, {"written": self._written})

    def remove_all_but(self, names: Container[str]) -> None:
        """Of those that are still as we wrote them."""
        for name, digests in self._written.items():
            path = self.folder / name
            if (
                name not in names
                and ".." not in Path(name).parts
                and not Path(name).is_absolute()
                and path.is_file()
                and digest(path) in digests
            ):
                path.unlink()
