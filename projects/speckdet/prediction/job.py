"""One input of `predict`, from its file to its results."""

import json
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import shapely
from PIL import Image

from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.areas import Area, area_on
from speckdet.imagery.geo.coverage import Coverage, CoverageBuilder
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.sources import Source, fingerprint, source_name, source_path
from speckdet.imagery.scene import Scene
from speckdet.imagery.view import View, view_of
from speckdet.inference.options import Options
from speckdet.inference.reading import PreparedPixels, SceneTile
from speckdet.inference.runner import Runner
from speckdet.machine import from_all_processes, place_in_group
from speckdet.own_files import PREVIEW_SUFFIX, Writer
from speckdet.prediction.formats import INPUT_FORMATS, OUTPUT_FORMATS, writer
from speckdet.prediction.ledger import Ledger
from speckdet.prediction.provenance import provenance_of
from speckdet.prediction.result import GEOMETRY_KEYS, Result, SceneDetections
from speckdet.prediction.zones import with_zones
from speckdet.structures.detections import Detections
from speckdet.visualization.drawing import Overview, class_layers

#: A scene with more pixels keeps all cores busy by itself, and processes share out its tiles.
LARGE_SCENE = 2**23


@dataclass(frozen=True)
class Outputs:
    folder: Path
    formats: Sequence[str] = ()  # beside GeoJSON, or JSON for an image that is no map
    preview: bool = True
    skip_finished: bool = False


class Task(NamedTuple):
    source: Source
    name: str  # of its results


class Outcome(NamedTuple):
    #: Its "input", and its "counts", "files", "notes" and whether any of it was "searched", or
    #: its "error".
    entry: dict[str, Any]
    coverage: Coverage | None = None  # None if it failed
    found: Detections = Detections()


class _Onlooker:
    """What is gathered from a scene's tiles as they pass."""

    def __init__(self, view: View, preview: bool):
        self.overview = Overview(view.scene.width, view.scene.height) if preview else None
        self.builder = CoverageBuilder(view)

    def __call__(self, scene_tile: SceneTile, pixels: PreparedPixels) -> None:
        self.builder.add(scene_tile.tile.window, pixels.valid)
        if self.overview:
            self.overview.add(scene_tile.tile, *pixels)


class Job:
    """What the inputs of one command share."""

    def __init__(self, runner: Runner, outputs: Outputs, options: Options, areas: Sequence[Area]):
        self._runner = runner
        self._outputs = outputs
        self._options = options
        self._areas = areas
        self._formats = [name for name in outputs.formats if name in INPUT_FORMATS]
        self.provenance = provenance_of(runner, runner.thresholds(options.threshold))
        zones = [
            [
                area.name,
                area.shapes.crs.to_wkt(),
                shapely.to_wkb(area.shapes.polygons, True).tolist(),
            ]
            for area in areas
        ]
        model = [runner.identity, self.provenance]
        settings = [model, asdict(options), sorted(self._formats), outputs.preview, zones]
        self.ledger = Ledger(outputs.folder, settings)
        self._all_cores = threading.Lock()

    def run(self, task: Task, alone: bool) -> Outcome | None:
        """Unless it is `alone`, other threads are calling this too.

        None: it is left for all processes to do together.
        """
        try:
            with open_scene(task.source) as scene:
                view = self._view(scene)
                # Taken before the pixels are read, so that a change meanwhile is noticed next time.
                state = fingerprint(view.scene, view.bands_read)
                if self._outputs.skip_finished and (done := self.ledger.finished(task.name, state)):
                    return self._read_back(task, view, done)
                large = view.scene.width * view.scene.height > LARGE_SCENE
                if large and place_in_group()[1] > 1:
                    return None
                with self._all_cores if large else nullcontext():
                    (view,) = self._runner.at_best_scale([view], self._options)
                    watch = _Onlooker(view, self._outputs.preview)
                    (found,) = self._runner.stream([view], self._options, watch, alone or large)
                    return self._write(task, state, watch.builder.coverage(), found, watch.overview)
        except SpeckDetError as error:
            return _failure(task.source, error)

    def run_together(self, task: Task) -> Outcome | None:
        """Every process calls this, and takes a run of the tiles. The first has the outcome."""
        rank, world = place_in_group()
        try:
            with open_scene(task.source) as scene:
                (view,) = self._runner.at_best_scale([self._view(scene)], self._options)
                state = fingerprint(view.scene, view.bands_read)
                watch = _Onlooker(view, self._outputs.preview)
                tiles = self._runner.share_of(view, self._options, rank, world, watch)
            share: Any = (tiles, watch.builder.coverage().data, watch.overview)
        except SpeckDetError as error:
            share = error
        shares = from_all_processes(share)
        if rank:
            return None
        try:
            if errors := [share for share in shares if isinstance(share, SpeckDetError)]:
                raise errors[0]
            runs, outlines, overviews = zip(*shares)
            if watch.overview:
                for overview in overviews[1:]:
                    overview.paint_onto(watch.overview)
            found = self._runner.merged([tile for run in runs for tile in run], view)
            coverage = Coverage(view, shapely.union_all(outlines).simplify(0))
            return self._write(task, state, coverage, found, watch.overview)
        except SpeckDetError as error:
            return _failure(task.source, error)

    def _view(self, scene: Scene) -> View:
        needs_map = any(OUTPUT_FORMATS[name].needs_map for name in self._outputs.formats)
        if needs_map and not scene.ground:
            raise SpeckDetError(
                f"{scene.name} can't be mapped: {_why_no_map(scene)}. Ask for csv, coco or html."
            )
        view = view_of(scene, self._runner.info.input_spec, self._options)
        if not self._areas:
            return view
        area = area_on(self._areas, view.scene)
        notes = ("it lies outside the area of interest",) if area.is_empty else ()
        return replace(view, area=area, notes=view.notes + notes)

    def _write(
        self,
        task: Task,
        state: str | None,
        coverage: Coverage,
        found: Detections,
        overview: Overview | None,
    ) -> Outcome:
        scene = coverage.view.scene
        classes = self._runner.classes
        found = found.as_kind(self._runner.info.shape).rounded()
        part = SceneDetections(scene, with_zones(found, scene, self._areas))
        result = Result([part], classes, self.provenance)
        writers: dict[str, Writer] = {
            INPUT_FORMATS[name].suffix: partial(writer(name).write, result=result)
            for name in ("geojson" if scene.ground else "json", *self._formats)
        }
        if overview:
            picture = overview.picture(class_layers(found, classes))
            writers[PREVIEW_SUFFIX] = partial(self._write_preview, picture=picture)
        outcome = {"counts": result.counts, "data": coverage.data.wkb_hex}
        done = self.ledger.write(task.source, task.name, state, writers, outcome)
        notes = [*coverage.view.notes, *_map_notes(scene)]
        area = coverage.view.area
        if not coverage.searched.area and (area is None or area.area):
            where = "it" if area is None else "its part of the area of interest"
            notes.append(f"all of {where} is nodata, so nothing was searched")
        if not source_path(task.source).name.startswith(task.name):
            notes.append("its results have a tag after their name, so as to replace no other file")
        entry = _entry(task, done, coverage, skipped=False) | {"notes": notes}
        return Outcome(entry, coverage, found)

    def _write_preview(self, path: Path, picture: np.ndarray) -> None:
        comment = json.dumps(self.provenance._asdict())[:60_000]  # JPEG allows 64 KB.
        # By default the colour resolution is halved, which would wash out one-pixel outlines.
        Image.fromarray(picture).save(path, quality=90, subsampling=0, comment=comment)

    def _read_back(self, task: Task, view: View, done: dict[str, Any]) -> Outcome:
        """What an earlier run found."""
        document = msgspec.json.decode((self._outputs.folder / done["files"][0]).read_bytes())
        if view.scene.ground:
            rows = [feature["properties"] for feature in document["features"]]
        else:
            rows = document["detections"]
        numbers = {name: number for number, name in enumerate(self._runner.classes)}
        shape = self._runner.info.shape
        found = Detections(
            [row[GEOMETRY_KEYS[shape]] for row in rows],
            [row["score"] for row in rows],
            [numbers[row["class"]] for row in rows],
        )
        coverage = Coverage(view, shapely.from_wkb(done["data"]))
        entry = _entry(task, done, coverage, skipped=True)
        return Outcome(entry, coverage, found.as_kind(shape).rounded())


def _entry(task: Task, done: dict[str, Any], coverage: Coverage, skipped: bool) -> dict[str, Any]:
    return {
        "input": source_name(task.source),
        "skipped": skipped,
        "searched": bool(coverage.searched.area),
        "counts": done["counts"],
        "files": done["files"],
    }


def _failure(source: Source, error: SpeckDetError) -> Outcome:
    return Outcome({"input": source_name(source), "error": str(error)})


def _map_notes(scene: Scene) -> list[str]:
    if scene.ground:
        return [scene.ground.note] if scene.ground.note else []
    return [f"the result is in pixels, not on a map: {_why_no_map(scene)}"]


def _why_no_map(scene: Scene) -> str:
    return scene.georeferencing_fault or "it has no georeferencing"
