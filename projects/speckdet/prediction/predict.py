"""Run a model over files and folders, and write what it finds."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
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
from speckdet.inference.reading import Piece
from speckdet.own_files import PREVIEW_SUFFIX, make_output_folder
from speckdet.prediction.formats import OUTPUT_FORMATS, writer
from speckdet.prediction.ledger import Ledger
from speckdet.prediction.result import Result
from speckdet.visualization.drawing import Overview, class_layers, encode

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outputs:
    folder: Path
    formats: Sequence[str] = ()  # beside GeoJSON, or JSON for an image that is no map
    preview: bool = True
    skip_finished: bool = False


def predict(
    detector: Detector, inputs: Sequence[str | Path], outputs: Outputs, options: Options
) -> list[dict[str, Any]]:
    """One entry per image: its "input", and its "counts" and "files", or its "error".

    Under torchrun each process takes its share of the images. They need not talk to each other.
    """
    sources = find_sources(inputs, stack_bands=detector.info.scaling.source_bands > 1)
    make_output_folder(outputs.folder)
    job = [detector.identity, asdict(options), sorted(outputs.formats), outputs.preview]
    ledger = Ledger(outputs.folder, job)
    rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    share = list(zip(sources, ledger.names(sources)))[rank::world]
    entries, said = [], set[str]()
    for source, name in progress.track(share, "Images", len(share)):
        try:
            outcome = outputs.skip_finished and ledger.finished(source, name)
            entry: dict[str, Any] = {"skipped": bool(outcome)}
            if not outcome:
                with open_scene(source) as scene:
                    view = view_of(scene, detector.info.needs, options)
                    notes = [*view.notes, *_map_notes(scene)]
                    for note in (note for note in notes if note not in said):
                        logger.info("%s: %s.", scene.name, note)
                    said.update(notes)
                    outcome = _predict_one(detector, source, view, name, outputs, options, ledger)
            entry |= outcome | ({"notes": notes} if not entry["skipped"] else {})
        except SpeckDetError as error:
            logger.error("%s", error)
            entry = {"error": str(error)}
        entries.append({"input": source_name(source), **entry})
    return entries


def _map_notes(scene: Scene) -> list[str]:
    if scene.ground:
        return [scene.ground.note] if scene.ground.note else []
    return [f"the result is in pixels, not on a map: {_why_no_map(scene)}"]


def _why_no_map(scene: Scene) -> str:
    return scene.georeferencing_fault or "it has no georeferencing"


def _predict_one(
    detector: Detector,
    source: Source,
    view: View,
    name: str,
    outputs: Outputs,
    options: Options,
    ledger: Ledger,
) -> dict[str, Any]:
    scene = view.scene
    wanted = ["geojson" if scene.ground else "json", *outputs.formats]
    formats = {name: OUTPUT_FORMATS[name] for name in wanted}
    if not scene.ground and any(format.needs_map for format in formats.values()):
        raise SpeckDetError(
            f"{scene.name} can't be mapped: {_why_no_map(scene)}. Ask for csv or coco."
        )
    overview = Overview(scene.width, scene.height)

    def watch(piece: Piece) -> None:
        if outputs.preview and piece.pixels is not None:
            overview.add(piece.tile.window, piece.pixels, piece.valid)
        if piece.total > 16:
            progress.report(f"Tiles of {scene.path.name}", piece.number, piece.total)

    (found,) = detector.stream([view], options, watch)
    found = found.rounded()
    result = Result(scene, detector.classes, found)

    for kind, format in formats.items():
        with ledger.writing(source, name, format.suffix) as partial:
            writer(kind).write(partial, result)
    suffixes = [format.suffix for format in formats.values()]
    if outputs.preview:
        suffixes.append(PREVIEW_SUFFIX)
        layers = class_layers(found, detector.classes)
        with ledger.writing(source, name, PREVIEW_SUFFIX) as partial:
            partial.write_bytes(encode(overview.picture(layers), ".jpg"))
    outcome = {"counts": result.counts, "files": [f"{name}{suffix}" for suffix in suffixes]}
    ledger.finish(source, name, outcome)
    return outcome
