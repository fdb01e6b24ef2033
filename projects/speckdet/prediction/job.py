"""One input of `predict`, from its file to its results."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.areas import Area, area_on
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.sources import Source, source_name, source_path
from speckdet.imagery.scene import Scene
from speckdet.imagery.view import View, view_of
from speckdet.inference.options import Options
from speckdet.inference.reading import PreparedPixels, SceneTile
from speckdet.inference.runner import Runner
from speckdet.machine import from_all_processes, place_in_group
from speckdet.own_files import PREVIEW_SUFFIX, Writer
from speckdet.prediction.folder_scales import FolderScales
from speckdet.prediction.formats import OUTPUT_FORMATS, writer
from speckdet.prediction.ledger import Ledger
from speckdet.prediction.result import GEOMETRY_KEYS, Result, SceneDetections
from speckdet.structures.detections import Detections
from speckdet.visualization.drawing import Overview, class_layers, encode

#: A scene with more pixels keeps all cores busy by itself, and processes share out its tiles.
LARGE_SCENE = 2**23

Task = tuple[Source, str]  # and the name of its results


@dataclass(frozen=True)
class Outputs:
    folder: Path
    formats: Sequence[str] = ()  # beside GeoJSON, or JSON for an image that is no map
    preview: bool = True
    skip_finished: bool = False


class Outcome(NamedTuple):
    #: Its "input", and its "counts", "files" and "notes", or its "error".
    entry: dict[str, Any]
    part: SceneDetections | None = None  # if it is a map


class Job:
    """What the inputs of one command share."""

    def __init__(
        self,
        runner: Runner,
        sources: list[Source],
        outputs: Outputs,
        options: Options,
        areas: Sequence[Area],
    ):
        self._runner = runner
        self._outputs = outputs
        self._options = options
        self._areas = areas
        outlines = [polygon.wkb_hex for area in areas for polygon in area.shapes.polygons]
        settings = [
            runner.identity,
            asdict(options),
            sorted(outputs.formats),
            outputs.preview,
            outlines,
        ]
        self.ledger = Ledger(outputs.folder, settings)
        self._scales = FolderScales(runner, sources, options)
        self._all_cores = threading.Lock()

    def run(self, task: Task, alone: bool) -> Outcome | None:
        """Unless it is `alone`, other threads are calling this too.

        None: it is left for all processes to do together.
        """
        source, name = task
        try:
            if entry := self._outputs.skip_finished and self.ledger.finished(source, name):
                return Outcome(
                    {"input": source_name(source), "skipped": True, **entry},
                    self._read_back(source, entry),
                )
            with open_scene(source) as scene:
                large = scene.width * scene.height > LARGE_SCENE
                if large and place_in_group()[1] > 1:
                    return None
                with self._all_cores if large else nullcontext():
                    view = self._view(scene)
                    overview = self._overview(scene)
                    seen: list[int] = []
                    watch = partial(_watch, overview, seen)
                    (found,) = self._runner.stream([view], self._options, watch, alone or large)
                    if not seen:
                        note = "all of it is nodata, so nothing was searched"
                        view = replace(view, notes=(*view.notes, note))
                    return self._write(task, view, found, overview)
        except SpeckDetError as error:
            return _failure(source, error)

    def run_together(self, task: Task) -> Outcome | None:
        """Every process calls this, and takes a run of the tiles. The first has the outcome."""
        rank, world = place_in_group()
        try:
            with open_scene(task[0]) as scene:
                view = self._view(scene)
                overview = self._overview(scene)
                own: Any = (
                    self._runner.share_of(
                        view, self._options, rank, world, partial(_watch, overview, [])
                    ),
                    overview,
                )
        except SpeckDetError as error:
            own = error
        shares = from_all_processes(own)
        if rank:
            return None
        try:
            if errors := [share for share in shares if isinstance(share, SpeckDetError)]:
                raise errors[0]
            for _, other in shares[1:] if overview else ():
                other.paint_onto(overview)
            found = self._runner.merged([tile for tiles, _ in shares for tile in tiles], view)
            return self._write(task, view, found, overview)
        except SpeckDetError as error:
            return _failure(task[0], error)

    def _view(self, scene: Scene) -> View:
        if not scene.ground and any(
            OUTPUT_FORMATS[name].needs_map for name in self._outputs.formats
        ):
            raise SpeckDetError(
                f"{scene.name} can't be mapped: {_why_no_map(scene)}. Ask for csv or coco."
            )
        view = self._scales.apply(view_of(scene, self._runner.info.input_spec, self._options))
        if not self._areas:
            return view
        area = area_on(self._areas, scene)
        notes = ("it lies outside the area of interest",) if area.is_empty else ()
        return replace(view, area=area, notes=view.notes + notes)

    def _overview(self, scene: Scene) -> Overview | None:
        return Overview(scene.width, scene.height) if self._outputs.preview else None

    def _write(
        self, task: Task, view: View, found: Detections, overview: Overview | None
    ) -> Outcome:
        scene = view.scene
        classes = self._runner.classes
        part = SceneDetections(scene, found.as_kind(self._runner.info.shape).rounded())
        result = Result([part], classes)
        writers: dict[str, Writer] = {
            OUTPUT_FORMATS[name].suffix: partial(writer(name).write, result=result)
            for name in ("geojson" if scene.ground else "json", *self._outputs.formats)
        }
        if overview:
            picture = encode(overview.picture(class_layers(part.found, classes)), ".jpg")
            writers[PREVIEW_SUFFIX] = lambda path: path.write_bytes(picture)
        entry = {
            "input": source_name(task[0]),
            "skipped": False,
            **self.ledger.write(*task, writers, result.counts),
        }
        notes = [*view.notes, *_map_notes(scene)]
        if not source_path(task[0]).name.startswith(task[1]):
            notes.append("its results have a tag after their name, so as to replace no other file")
        return Outcome(entry | {"notes": notes}, part if scene.ground else None)

    def _read_back(self, source: Source, entry: dict[str, Any]) -> SceneDetections | None:
        """What an earlier run found, if it is a map."""
        if not entry["files"][0].endswith(".geojson"):
            return None
        features = msgspec.json.decode((self._outputs.folder / entry["files"][0]).read_bytes())[
            "features"
        ]
        rows = [feature["properties"] for feature in features]
        numbers = {n: k for k, n in enumerate(self._runner.classes)}
        shape = self._runner.info.shape
        found = Detections(
            [row[GEOMETRY_KEYS[shape]] for row in rows],
            [row["score"] for row in rows],
            [numbers[row["class"]] for row in rows],
        )
        with open_scene(source) as scene:
            return SceneDetections(scene, found.as_kind(shape).rounded())


def _watch(
    overview: Overview | None, seen: list[int], piece: SceneTile, pixels: PreparedPixels
) -> None:
    seen.append(piece.number)
    if overview:
        overview.add(piece.tile, *pixels)


def _failure(source: Source, error: SpeckDetError) -> Outcome:
    return Outcome({"input": source_name(source), "error": str(error)})


def _map_notes(scene: Scene) -> list[str]:
    if scene.ground:
        return [scene.ground.note] if scene.ground.note else []
    return [f"the result is in pixels, not on a map: {_why_no_map(scene)}"]


def _why_no_map(scene: Scene) -> str:
    return scene.georeferencing_fault or "it has no georeferencing"
