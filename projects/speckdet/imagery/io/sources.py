"""The scenes among the files, folders and URLs that a user names."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from speckdet.errors import SpeckDetError
from speckdet.imagery.io.drivers import IMAGE_SUFFIXES, OTHER_RASTER_SUFFIXES
from speckdet.imagery.io.products.band_files import BandFiles, group_band_files
from speckdet.imagery.io.products.safe import is_product
from speckdet.imagery.io.urls import file_name, is_url, public_name, version_on_server
from speckdet.imagery.scene import Scene
from speckdet.own_files import OUTPUT_MARKER, PREVIEW_SUFFIX, RECORDS, SUMMARY, predicted_files
from speckdet.words import counted

logger = logging.getLogger(__name__)

#: What `open_scene` opens. A string is a URL.
Source = Path | BandFiles | Scene | str


def find_sources(inputs: Sequence[str | Path | Scene], stack_bands: bool = True) -> list[Source]:
    """Each once, in order. Without `stack_bands`, a band's file is a scene of its own."""
    urls = [name for name in inputs if isinstance(name, str) and is_url(name)]
    scenes = [scene for scene in inputs if isinstance(scene, Scene)]
    local = [Path(name) for name in inputs if not (isinstance(name, Scene) or is_url(name))]
    paths = []
    for path in local:
        if not path.is_dir() or is_product(path):
            paths.append(path)
            continue
        files = list(walk(path))
        if others := [file for file in files if file.suffix.lower() in OTHER_RASTER_SUFFIXES]:
            logger.warning(
                "%s: %s passed over, such as %s. Files of that kind are read only if "
                "you name them.",
                path,
                counted(len(others), "raster"),
                others[0].name,
            )
        if not (inside := [file for file in files if is_scene(file)]):
            raise SpeckDetError(f"{path} holds no images ({' '.join(sorted(IMAGE_SUFFIXES))}).")
        paths += inside
    paths = list({path.resolve(): path for path in paths}.values())
    return [*(group_band_files(paths) if stack_bands else paths), *dict.fromkeys(urls), *scenes]


def is_scene(found: Path) -> bool:
    """Of what `walk` yields."""
    suffix = found.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return True
    return suffix not in (".txt", ".xml", ".json") and is_product(found)


def source_path(source: Source) -> Path:
    """The path that its scene has, which for a URL is only a file's name."""
    if isinstance(source, BandFiles | Scene):
        return source.path
    return file_name(source) if isinstance(source, str) else source


def source_name(source: Source) -> str:
    return public_name(source) if isinstance(source, str) else str(source_path(source))


def fingerprint(scene: Scene, bands: Sequence[int] | None = None) -> str | None:
    """It changes with anything that these bands are read from. None if there is no saying."""
    sources = scene.sources(bands)
    states = [version_on_server(s) if isinstance(s, str) else _file_state(s) for s in sources]
    if not states or None in states:
        return None
    urls = [source for source in sources if isinstance(source, str)]
    return hashlib.sha256(json.dumps([urls, states]).encode()).hexdigest()


def _file_state(path: Path) -> list[int]:
    try:
        status = path.stat()
    except OSError:
        return []
    # A copy may keep both the size and the date of the file that it replaces, but not its ctime.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Files in name order, through links, without hidden files or SpeckDet's own output.

    A product's folder counts as one file.
    """
    real = folder.resolve()
    if real in above:
        return
    predicted = predicted_files(folder)
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name.endswith(("__MACOSX", PREVIEW_SUFFIX)):
            continue
        if not entry.is_dir():
            if not predicted.get(entry.name):
                yield path
        elif is_product(path):
            yield path
        elif not (path / OUTPUT_MARKER).exists():
            yield from walk(path, above | {real})
        else:  # Corrected predictions are the user's labels.
            for name, is_untouched in sorted(predicted_files(path).items()):
                hidden = name.startswith(".") or name.endswith(PREVIEW_SUFFIX)
                if not (is_untouched or hidden) and (path / name).is_file():
                    yield path / name
            if (path / SUMMARY / RECORDS).is_dir():
                yield from walk(path / SUMMARY, above | {real})
