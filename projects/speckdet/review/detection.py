"""Running the model over a review's scenes, while others look at what it has found so far."""

import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from speckdet import progress
from speckdet.data.discovery.review_record import GROUND
from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.coverage import Coverage, CoverageBuilder
from speckdet.imagery.io.sources import fingerprint
from speckdet.imagery.view import View, log_notes
from speckdet.inference.options import Options
from speckdet.inference.reading import PreparedPixels, SceneTile
from speckdet.inference.runner import Runner
from speckdet.prediction.merging import merge_scenes
from speckdet.prediction.survey import counted_inputs
from speckdet.review.folder import UNFINISHED, Subject
from speckdet.review.ground import Ground, read_arrays, write_arrays
from speckdet.review.journal import Journal
from speckdet.review.scenes import ReviewScene
from speckdet.structures.detections import Detections
from speckdet.threads import ordered_map

#: What is found is shown after so many tiles for each thread.
_TILES_AT_ONCE = 4


class Progress(NamedTuple):
    ready: bool
    share: float  # from 0 to 1
    scenes_done: int
    error: str | None
    #: It rises whenever there are other candidates to show.
    version: int


class Detection:
    def __init__(
        self, folder: Path, subject: Subject, runner: Runner, before: Ground | None = None
    ):
        """With the ground as it was `before`, the scenes keep their scale, areas and windows."""
        self._before = before
        self._folder = folder
        self._subject = subject
        self._runner = runner
        self._options = Options(**subject.header.options, threshold=subject.header.lowest_score)
        self._found: list[list[Detections]] = [[] for _ in subject.scenes]
        self._shares = np.zeros(len(subject.scenes))
        self._version = 0
        self.stop = threading.Event()

    def progress(self) -> Progress:
        pixels = [scene.width * scene.height for scene in self._subject.scenes]
        share = float(np.average(self._shares, weights=pixels))
        return Progress(False, share, int((self._shares == 1).sum()), None, self._version)

    def found(self, scene: int) -> Detections:
        return Detections.join(list(self._found[scene])).as_kind(self._subject.info.shape)

    def run(self) -> Ground:
        """Stores the result. Of two processes that both do this, the first one's stands."""
        header, info, scenes, _ = self._subject
        coverages = self._each_scene(self._scene)
        log_notes(coverage.view for coverage in coverages)
        names = [scene.name for scene in scenes]
        found = [parts[0] for parts in self._found]
        inputs = counted_inputs(names, coverages, found, info, info.thresholds, header.visits)
        ground = Ground.settle(scenes, inputs, info)
        for scene in scenes:
            scene.check_unchanged()
        with Journal(self._folder, header.id, info.thresholds).changing():
            if (self._folder / GROUND).exists():
                return Ground.read(self._folder, scenes)
            ground.write(self._folder)
            shutil.rmtree(self._folder / UNFINISHED, ignore_errors=True)
        return ground

    def run_again(self) -> Ground:
        """Stores nothing."""
        assert self._before is not None
        _, info, scenes, _ = self._subject
        coverages = self._each_scene(self._scene_again)
        found = [parts[0] for parts in self._found]
        for visit in range(len(self._before.visits)):
            rows = [scene.number for scene in scenes if scene.visit == visit]
            members = [coverages[row] for row in rows]
            areas = [scenes[row].area for row in rows]
            owned = [each.data if area is None else area for each, area in zip(members, areas)]
            merged = merge_scenes(members, [found[row] for row in rows], owned, info)
            for row, detections in zip(rows, merged):
                found[row] = detections
        for scene in scenes:
            scene.check_unchanged()
        return Ground.of(scenes, self._before.settled, found, info.shape)

    def _each_scene(self, detect: Callable[[ReviewScene], Coverage]) -> list[Coverage]:
        scenes = self._subject.scenes
        self._runner.plan_for(map(_pixels_of, scenes), self._options)
        threads = self._runner.network.threads
        results = ordered_map(detect, scenes, threads if len(scenes) >= 2 * threads > 2 else 0)
        return list(progress.track(results, "Images", len(scenes)))

    def _scene_again(self, scene: ReviewScene) -> Coverage:
        view = replace(scene.open_view(), zoom=scene.zoom).enlarged(self._runner.info.zoom)
        with view.scene:
            coverage, found = self._detect(scene.number, view)
        self._show(scene.number, [found], 1)
        return coverage

    def _scene(self, scene: ReviewScene) -> Coverage:
        """From where an earlier run left it, if that got so far."""
        path = self._folder / UNFINISHED / f"{scene.number}.npz"
        view = scene.open_view()
        with view.scene:
            state = fingerprint(view.scene, view.bands_read)
            key = f"{self._subject.header.id} {state}"
            kept = _read_kept(path, key, view) if state else None
            coverage, found = kept or self._detect(scene.number, view)
        if not kept and len(self._subject.scenes) > 1:
            _keep(path, key, coverage, found)
        self._show(scene.number, [found], 1)
        return coverage

    def _detect(self, number: int, view: View) -> tuple[Coverage, Detections]:
        runner = self._runner
        if not self._before:
            (view,) = runner.at_best_scale([view], replace(self._options, threshold=None))
        builder = CoverageBuilder(view)

        def watch(scene_tile: SceneTile, pixels: PreparedPixels) -> None:
            builder.add(scene_tile.tile.window, pixels.valid)

        count = len(runner.tiles_of(view, self._options))
        # Each run plans the tiles again, so there are not too many.
        runs = min(-(-count // (_TILES_AT_ONCE * max(runner.network.threads, 2))), 100)
        tiles = []
        for run in range(runs):
            if self.stop.is_set():
                raise SpeckDetError("The review was closed before detection had ended.")
            tiles += runner.share_of(view, self._options, run, runs, watch)
            self._show(number, [found for _, found in tiles], 0.99 * (run + 1) / runs)
            if runs > 2:
                progress.report(f"Tiles of {view.scene.path.name}", len(tiles), count)
        return builder.coverage(), runner.merged(tiles, view).rounded()

    def _show(self, number: int, found: list[Detections], share: float) -> None:
        self._found[number] = found
        self._shares[number] = share
        self._version += 1


def _pixels_of(scene: ReviewScene) -> float:
    view = scene.open_view()
    with view.scene:
        return view.pixels


def _keep(path: Path, key: str, coverage: Coverage, found: Detections) -> None:
    arrays = {
        "key": np.array(key),
        "zoom": np.array(coverage.view.zoom),
        "data": np.frombuffer(coverage.data.wkb, np.uint8),
        "geometry": found.geometry,
        "scores": found.scores,
        "classes": found.classes,
    }
    write_arrays(path, arrays, durable=False)


def _read_kept(path: Path, key: str, view: View) -> tuple[Coverage, Detections] | None:
    names = ["key", "zoom", "data", "geometry", "scores", "classes"]
    with suppress(SpeckDetError):
        kept_key, zoom, data, *columns = read_arrays(path, names)
        if kept_key == key:
            view = replace(view, zoom=tuple(zoom.tolist()))
            return Coverage(view, shapely.from_wkb(data.tobytes())), Detections(*columns)
    return None
