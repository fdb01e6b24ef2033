"""A STAC item that was downloaded with its files. It dates them, and is never followed."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from speckdet.errors import SpeckDetError
from speckdet.files import read_json
from speckdet.imagery.io.tags import date_and_time
from speckdet.imagery.io.urls import file_name, is_url
from speckdet.imagery.scene import Scene

#: A folder with more entries is no single download, and is too costly to search for each image.
_MOST_ENTRIES = 100
_MOST_BYTES = 2**20


def dated_by_item(scene: Scene, files: Sequence[Path]) -> Scene:
    """A map that states no time gets that of an item beside it, whose assets are its files."""
    if not scene.ground or scene.time:
        return scene
    moments = {path: _moment(path, files) for path in _documents_beside(files[0])}
    items = {path: moment for path, moment in moments.items() if moment[0]}
    if len(set(items.values())) == 1:
        scene.date, scene.time = next(iter(items.values()))
        scene.metadata_sources = [*scene.metadata_sources, *items]
        scene.notes = (*scene.notes, "its date is that of the STAC item beside it")
    return scene


def _documents_beside(file: Path) -> list[Path]:
    names = []
    with suppress(OSError), os.scandir(file.parent) as entries:
        names = [entry.name for entry in islice(entries, _MOST_ENTRIES + 1)]
    if len(names) > _MOST_ENTRIES:
        return [file.with_suffix(".json")]
    return [file.with_name(name) for name in sorted(names) if name.lower().endswith(".json")]


def _moment(path: Path, files: Sequence[Path]) -> tuple[str | None, datetime | None]:
    """Neither, unless this is an item that lists all the files."""
    with suppress(OSError, SpeckDetError, KeyError, TypeError, ValueError, AttributeError):
        item = read_json(path) if path.stat().st_size <= _MOST_BYTES else {}
        listed = {_local_copy(asset["href"], path.parent) for asset in item["assets"].values()}
        if all(file.resolve() in listed for file in files):
            properties = item["properties"]
            return date_and_time(str(properties.get("datetime") or properties["start_datetime"]))
    return None, None


def _local_copy(href: str, folder: Path) -> Path:
    """An item that is saved as it was served still has its assets' URLs."""
    name = file_name(href).name if is_url(href) else unquote(href.removeprefix("file://"))
    return (folder / name).resolve()
