"""Telling SpeckDet's own output from a user's files, so that neither is taken for the other."""

import json
from pathlib import Path
from typing import Any

from speckdet.files import digest

#: Marks a whole folder as output.
OUTPUT_MARKER = ".speckdet"
RUN_RECORD = "run.json"
#: In a folder that `predict` wrote to: one record per input, with the digests of its files.
RECORDS = ".predicted"
PREVIEW_SUFFIX = ".preview.jpg"


def make_output_folder(folder: Path) -> None:
    """Marks it as SpeckDet's only if it is new or empty: a user's own folder may hold data."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / OUTPUT_MARKER).touch()


def read_record(path: Path) -> dict[str, Any]:
    """Empty if there is none, or a loss of power has cut it short."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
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
