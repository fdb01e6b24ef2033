"""Run a model over files and folders, and write what it finds."""

import logging
import os
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from speckdet import progress
from speckdet.errors import SpeckDetError
from speckdet.imagery.opening import open_scene
from speckdet.imagery.scene import Scene
from speckdet.imagery.sources import Source, find_sources, source_name
from speckdet.imagery.view import View, view_of
from speckdet.inference.detector import Detector
from speckdet.inference.options import Options
from speckdet.inference.reading import Piece, Pixels
from speckdet.own_files import PREVIEW_SUFFIX, make_output_folder
from speckdet.prediction.folder_scales import FolderScales
from speckdet.prediction.formats import OUTPUT_FORMATS, writer
from speckdet.prediction.ledger import Ledger, Writer
from speckdet.prediction.result import Result
from speckdet.threads import ordered_map
from speckdet.visualization.drawing import Overview, class_layers, encode

logger = logging.getLogger(__name__)

#: A scene with more pixels keeps all cores busy by itself, so it has them alone.
_LARGE_SCENE = 2**23


@dataclass(frozen=True)
class Outputs:
    folder: Path
    formats: Sequence[str] = ()  # beside GeoJSON, or JSON for an image that is no map
    preview: bool = True
    skip_finished: bool = False


def predict(
    detector: Detector, inputs: Sequence[str | Path], outputs: Outputs, options: Options
) -> list[dict[str, Any]]:
    """One entry per image: its "input", and its "counts", "files" and "notes", or its "error".

    Under torchrun each process takes its share of the images. They need not talk to each other.
    """
    sources = find_sources(inputs, stack_bands=detector.info.scaling.source_bands > 1)
    make_output_folder(outputs.folder)
    job = _Job(detector, sources, outputs, options)
    rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    share = list(zip(sources, job.ledger.names(sources)))[rank::world]
    threads = detector.network.threads if len(share) > 1 and detector.network.threads > 1 else 0
    entries, said = [], set[str]()
    for entry in progress.track(ordered_map(job.run, share, threads), "Images", len(share)):
        if "error" in entry:
            logger.error("%s", entry["error"])
        for note in (note for note in entry.get("notes", ()) if note not in said):
            logger.info("%s: %s.", entry["input"], note)
            said.add(note)
        entries.append(entry)
    return entries


class _Job:
    """What the images of one command share. Several threads may each `run` one."""

    def __init__(
        self, detector: Detector, sources: list[Source], outputs: Outputs, options: Options
    ):
        self._detector, self._outputs, self._options = detector, outputs, options
        settings = [detector.identity, asdict(options), sorted(outputs.formats), outputs.preview]
        self.ledger = Ledger(outputs.folder, settings)
        self._scales, self._all_cores = FolderScales(detector, sources, options), threading.Lock()

    def run(self, task: tuple[Source, str]) -> dict[str, Any]:
        source, name = task
        entry = {"input": source_name(source)}
        try:
            if outcome := self._outputs.skip_finished and self.ledger.finished(source, name):
                return {**entry, "skipped": True, **outcome}
            with open_scene(source) as scene:
                view = view_of(scene, self._detector.info.needs, self._options)
                with (
                    self._all_cores if scene.width * scene.height > _LARGE_SCENE else nullcontext()
                ):
                    view = self._scales.apply(view)
                    outcome = self._detect_and_write(source, view, name)
            return {
                **entry,
                "skipped": False,
                **outcome,
                "notes": [*view.notes, *_map_notes(scene)],
            }
        except SpeckDetError as error:
            return {**entry, "error": str(error)}

    def _detect_and_write(self, source: Source, view: View, name: str) -> dict[str, Any]:
        scene, classes = view.scene, self._detector.classes
        wanted = ["geojson" if scene.ground else "json", *self._outputs.formats]
        if not scene.ground and any(OUTPUT_FORMATS[format].needs_map for format in wanted):
            raise SpeckDetError(
                f"{scene.name} can't be mapped: {_why_no_map(scene)}. Ask for csv or coco."
            )
        overview = Overview(scene.width, scene.height) if self._outputs.preview else None

        def watch(piece: Piece, pixels: Pixels) -> None:
            if overview:
                overview.add(piece.tile, *pixels)

        (found,) = self._detector.stream([view], self._options, watch)
        result = Result(scene, classes, found.rounded())
        writers: dict[str, Writer] = {
            OUTPUT_FORMATS[format].suffix: partial(writer(format).write, result=result)
            for format in wanted
        }
        if overview:
            picture = encode(overview.picture(class_layers(result.found, classes)), ".jpg")
            writers[PREVIEW_SUFFIX] = lambda path: path.write_bytes(picture)
        return self.ledger.write(source, name, writers, result.counts)


def _map_notes(scene: Scene) -> list[str]:
    if scene.ground:
        return [scene.ground.note] if scene.ground.note else []
    return [f"the result is in pixels, not on a map: {_why_no_map(scene)}"]


def _why_no_map(scene: Scene) -> str:
    return scene.georeferencing_fault or "it has no georeferencing"
