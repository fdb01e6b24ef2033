"""Run a model over files and folders, and write what it finds."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from speckdet import progress
from speckdet.data.discovery.file_index import walk
from speckdet.errors import SpeckDetError
from speckdet.imagery.opening import open_scene
from speckdet.imagery.raster import IMAGE_SUFFIXES
from speckdet.imagery.scene import Scene
from speckdet.inference.detector import Detector
from speckdet.inference.reading import Options, Piece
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
    detector: Detector, inputs: Sequence[Path], outputs: Outputs, options: Options
) -> list[dict[str, Any]]:
    """One entry per image: its "input", and its "counts" and "files", or its "error".

    Under torchrun each process takes its share of the images. They need not talk to each other.
    """
    paths = find_images(inputs)
    make_output_folder(outputs.folder)
    job = [detector.identity, asdict(options), sorted(outputs.formats), outputs.preview]
    ledger = Ledger(outputs.folder, job)
    rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    share = list(zip(paths, ledger.names(paths)))[rank::world]

    entries = []
    for path, name in progress.track(share, "Images", len(share)):
        try:
            outcome = outputs.skip_finished and path.exists() and ledger.finished(path, name)
            entry: dict[str, Any] = {"skipped": bool(outcome)}
            if not outcome:
                with open_scene(path) as scene:
                    outcome = _predict_one(detector, scene, name, outputs, options, ledger)
            entry |= outcome
        except SpeckDetError as error:
            logger.error("%s", error)
            entry = {"error": str(error)}
        entries.append({"input": str(path), **entry})
    return entries


def find_images(inputs: Sequence[Path]) -> list[Path]:
    paths = []
    for path in inputs:
        inside = (
            [p for p in walk(path) if p.suffix.lower() in IMAGE_SUFFIXES]
            if path.is_dir()
            else [path]
        )
        if not inside:
            raise SpeckDetError(f"{path} holds no images ({' '.join(sorted(IMAGE_SUFFIXES))}).")
        paths += inside
    return list({path.resolve(): path for path in paths}.values())


def _predict_one(
    detector: Detector, scene: Scene, name: str, outputs: Outputs, options: Options, ledger: Ledger
) -> dict[str, Any]:
    path, wanted = scene.path, ["geojson" if scene.ground else "json", *outputs.formats]
    formats = {name: OUTPUT_FORMATS[name] for name in wanted}
    if not scene.ground and any(format.needs_map for format in formats.values()):
        raise SpeckDetError(f"{path} has no CRS and transform to map it by. Ask for csv or coco.")
    overview = Overview(scene.width, scene.height)

    def watch(piece: Piece) -> None:
        if outputs.preview and piece.pixels is not None:
            overview.add(piece.tile.window, piece.pixels, piece.valid)
        if piece.total > 16:
            progress.report(f"Tiles of {path.name}", piece.number, piece.total)

    (found,) = detector.stream([scene], options, watch)
    found = found.rounded()
    result = Result(scene, detector.classes, found)

    for kind, format in formats.items():
        with ledger.writing(path, name, format.suffix) as partial:
            writer(kind).write(partial, result)
    suffixes = [format.suffix for format in formats.values()]
    if outputs.preview:
        suffixes.append(PREVIEW_SUFFIX)
        layers = class_layers(found, detector.classes)
        with ledger.writing(path, name, PREVIEW_SUFFIX) as partial:
            partial.write_bytes(encode(overview.picture(layers), ".jpg"))
    outcome = {"counts": result.counts, "files": [f"{name}{suffix}" for suffix in suffixes]}
    ledger.finish(path, name, outcome)
    return outcome
