"""The scenes of a review."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely

from speckdet import progress
from speckdet.data.discovery.review_record import SceneRecord
from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.areas import Area, area_on
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.products.band_files import BandFiles
from speckdet.imagery.io.sources import Source, source_name, source_path
from speckdet.imagery.view import InputSpec, View, view_of
from speckdet.inference.options import Options
from speckdet.prediction.provenance import as_unicode


class ReviewScene:
    """
    Attributes:
        number: Its place among the review's scenes.
        source: Its path, or its URL.
        name: Short, and unlike the others'.
        view: For the review's own use. `open_view` gives one to read from.
        visit: Its place among the review's visits, once detection has ended.
        area: From then on, in its pixels: the ground that is counted from it. None for all.
        zoom: From then on, the model's px for each of its own, before the model's own `zoom`.
    """

    def __init__(
        self,
        number: int,
        source: Source,
        name: str,
        input_spec: InputSpec,
        options: Options,
        zones: Sequence[Area],
    ):
        self.number = number
        self.source = source if isinstance(source, str) else source_path(source)
        self.name = name
        self.visit = 0
        self.area: shapely.Geometry | None = None
        self._opened_from = source
        with open_scene(source) as scene:
            view = view_of(scene, input_spec, options)
            self._is_picture = view.scene is not scene
            self.view = replace(view, area=area_on(zones, view.scene) if zones else None)
            # QGIS saves statistics in an .aux.xml whenever it shows a scene.
            self._files = [
                path
                for path in view.scene.sources(view.bands_read)
                if isinstance(path, Path) and path.exists() and not path.name.endswith(".aux.xml")
            ]
        self._file_states = self._stat()
        self.zoom = view.zoom
        self.width, self.height = view.scene.width, view.scene.height

    def open_view(self) -> View:
        """With the scene opened anew, since only one thread may read a `Scene` at a time."""
        with open_scene(self._opened_from) as scene:
            picture = scene.picture() if self._is_picture else None
        return replace(self.view, scene=picture or scene)

    def check_unchanged(self) -> None:
        if self._stat() != self._file_states:
            raise SpeckDetError(
                f"{source_name(self._opened_from)} has changed since the review was opened, so "
                "this is not saved. Open the review again."
            )

    def record(self, folder: Path) -> SceneRecord:
        source = self._opened_from
        if isinstance(source, str):
            url = source_name(source)
            return SceneRecord(url, None, [], self._is_picture, self.width, self.height)
        path = absolute_path(source)
        files = source.files if isinstance(source, BandFiles) else ()
        return SceneRecord(
            str(path),
            _relative(path, folder.resolve()),
            [_relative(file.parent.resolve() / file.name, path.parent) for file in files],
            self._is_picture,
            self.width,
            self.height,
        )

    def _stat(self) -> list[tuple[int, int]] | None:
        try:
            return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, self._files)]
        except OSError:
            return None


def as_paths(inputs: str | Path | Iterable[str | Path]) -> list[str | Path]:
    is_one = isinstance(inputs, str) or not isinstance(inputs, Iterable)
    paths: list[Any] = [inputs] if is_one else list(inputs)  # type: ignore[arg-type]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise SpeckDetError(
            "A review refers to its scenes, so they have to be files or URLs. Save the image, and "
            "pass its path."
        )
    return paths


def open_scenes(
    sources: Sequence[Source], input_spec: InputSpec, options: Options, zones: Sequence[Area]
) -> list[ReviewScene]:
    """A total that left out an input would be wrong, so one that can't be read stops it."""
    named = progress.track(zip(sources, _short_names(sources)), "Opening", len(sources))
    return [
        ReviewScene(number, source, name, input_spec, options, zones)
        for number, (source, name) in enumerate(named)
    ]


def find_scene(scenes: Sequence[ReviewScene], source: str | Path | int) -> ReviewScene:
    """By its number, its short name, its path or its URL."""
    if not isinstance(source, str | os.PathLike):
        found = [scenes[source]] if source in range(len(scenes)) else []
    else:
        found = [scene for scene in scenes if str(source) in (scene.name, str(scene.source))]
        real = Path(source).resolve()
        found = found or [scene for scene in scenes if Path(scene.source).resolve() == real]
    if not found:
        raise SpeckDetError(f"{source} is none of this review's scenes, such as {scenes[0].name}.")
    return found[0]


def absolute_path(source: Source) -> Path:
    """A link keeps its own name, since side files and dates go by that."""
    path = source_path(source)
    return path.parent.resolve() / path.name


def _relative(path: Path, folder: Path) -> str:
    if path.drive != folder.drive:
        return path.as_posix()
    return Path(os.path.relpath(path, folder)).as_posix()


def _short_names(sources: Sequence[Source]) -> list[str]:
    """With as many of their folders as it takes to tell them apart."""
    paths = [Path(source_name(s)) if isinstance(s, str) else absolute_path(s) for s in sources]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = [as_unicode("/".join(path.parts[-depth:])) for path in paths]
        if max(Counter(names).values()) == 1:
            return names
    return [f"{path.name} ({number})" for number, path in enumerate(paths, start=1)]
