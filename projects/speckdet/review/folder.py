"""Starting a review's folder, or holding one that is there against what is asked for now."""

import json
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import shapely
from rasterio.crs import CRS

from speckdet import __version__
from speckdet.counting.clues import LOWEST_SHARE
from speckdet.data.discovery import review_record as record
from speckdet.data.discovery.review_record import Header, ModelRecord, ZoneRecord
from speckdet.errors import SpeckDetError
from speckdet.files import whole_file
from speckdet.imagery.geo.areas import Area
from speckdet.imagery.geo.georeference import GRID_FILE_FAULT, names_a_grid_file
from speckdet.imagery.geo.ground_shapes import GroundShapes
from speckdet.imagery.io.sources import Source, find_sources, source_name
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import shipped_models
from speckdet.own_files import make_output_folder
from speckdet.prediction.provenance import as_unicode
from speckdet.prediction.summary import withdraw_summary
from speckdet.review.ground import CANDIDATES
from speckdet.review.journal import holds_work, start_journal, writing
from speckdet.review.scenes import ReviewScene, absolute_path, open_scenes

#: Each scene's candidates, until all are there.
UNFINISHED = ".detecting"


class Request(NamedTuple):
    """What the user names. Whatever is left out stays as the folder has it."""

    inputs: Sequence[str | Path]
    model: ModelRecord | None
    options: Options
    zones: Sequence[Area]
    visits: str | None


class Subject(NamedTuple):
    """What a review is of."""

    header: Header
    info: ModelInfo
    scenes: list[ReviewScene]
    zones: Sequence[Area]


def model_record(model: str | Path | Runner, runner: Runner) -> ModelRecord:
    path = None
    if not isinstance(model, Runner):
        is_shipped = str(model) in shipped_models() and not Path(model).exists()
        path = str(model if is_shipped else Path(model).resolve())
    name = as_unicode(runner.name) or "unnamed"
    info = asdict(runner.info) | {"training_images": None}
    return ModelRecord(name, path, runner.identity, _as_json(info))


def stored_model(folder: Path, header: Header, device: str, mixed_precision: bool) -> Runner:
    """For a review whose detection was cut short."""
    model = header.model
    runner = None
    if model.path and not record.is_on_another_share(model.path, folder):
        runner = Runner.load(model.path, device, mixed_precision)
    if runner is None or runner.identity != model.identity:
        raise SpeckDetError(
            f"{folder}: detection has not ended, and its model, {model.path or model.name}, has "
            "changed or is no file on this computer. Pass --model."
        )
    return runner


def open_folder(folder: Path, request: Request) -> Subject:
    """Until something is drawn or reviewed, a folder may be started again with anything."""
    stored = record.read_header(folder) if record.is_review(folder) else None
    is_complete = bool(request.inputs and request.model)
    if stored is None:
        _check_new(folder, is_complete)
    subject = _subject(folder, request, stored, inherit=holds_work(folder) or not is_complete)
    difference = _difference(folder, subject, stored, request) if stored else None
    if stored and not difference:
        header = msgspec.structs.replace(stored, scenes=subject.header.scenes)
        if request.inputs and header != stored:  # The scenes have moved.
            record.write_record(folder / record.HEADER, header)
        return subject._replace(header=header)
    make_output_folder(folder)
    with writing(folder):
        if holds_work(folder):
            raise SpeckDetError(
                f"{folder} holds a review, and {difference or f'{record.HEADER} is missing'}. Its "
                "sample would no longer be valid. Go on with what it was started with, or choose "
                "another output folder."
            )
        (folder / record.GROUND).unlink(missing_ok=True)
        shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
        withdraw_summary(folder)
        (folder / record.HEADER).unlink(missing_ok=True)
        start_journal(folder, subject.header.id)
        record.write_record(folder / record.HEADER, subject.header)
    return subject


def copy_without_work(folder: Path, target: Path, subject: Subject) -> Subject:
    """The copy is another review, with an id of its own and no seed."""
    if target.is_file() or any(target.glob("[!.]*")):
        raise SpeckDetError(f"{target} is not empty. Choose a new folder for the review.")
    header = msgspec.structs.replace(subject.header, id=uuid.uuid4().hex, seed=None)
    make_output_folder(target)
    with writing(target):
        start_journal(target, header.id)
        for name in (CANDIDATES, record.GROUND):
            with whole_file(target / name) as partial:
                shutil.copyfile(folder / name, partial)
        record.write_record(target / record.HEADER, header)
    return subject._replace(header=header)


def _check_new(folder: Path, is_complete: bool) -> None:
    if not is_complete:
        raise SpeckDetError(f"{folder} holds no review. To start one, pass its inputs and --model.")
    if folder.is_file():
        raise SpeckDetError(f"{folder} is a file. Choose a folder for the review.")
    if not (folder / record.JOURNAL).exists() and any(folder.glob("[!.]*")):
        raise SpeckDetError(f"{folder} holds other files. Choose a new folder for the review.")


def _subject(folder: Path, request: Request, stored: Header | None, inherit: bool) -> Subject:
    model = request.model
    defaults = asdict(Options())
    options = {
        key: value for key, value in asdict(request.options).items() if value != defaults[key]
    }
    threshold = options.pop("threshold", 1)
    zones = request.zones
    visits = request.visits
    if stored and inherit:
        model = model or stored.model
        try:
            Options(**stored.options)
        except (TypeError, SpeckDetError) as error:
            raise record.damaged(folder / record.HEADER, error) from error
        options = stored.options | options
        zones = zones or [_zone(zone, folder) for zone in stored.zones]
        visits = visits or stored.visits
    assert model is not None
    info = ModelInfo.from_header(model.info, folder / record.HEADER)
    sources = _sources(folder, request.inputs, stored, info)
    scenes = open_scenes(sources, info.input_spec, Options(**options), zones)
    header = Header(
        version=record.VERSION,
        speckdet_version=__version__,
        id=uuid.uuid4().hex,
        classes=info.classes,
        shape=info.shape,
        scenes=[scene.record(folder) for scene in scenes],
        zones=[_zone_record(zone) for zone in zones],
        visits=visits,
        model=model,
        options=_as_json(options),
        lowest_score=round(LOWEST_SHARE * min(threshold, *info.thresholds), 3),
    )
    return Subject(header, info, scenes, zones)


def _sources(
    folder: Path, inputs: Sequence[str | Path], stored: Header | None, info: ModelInfo
) -> list[Source]:
    """In the stored order, if they are the stored ones."""
    scenes = stored.scenes if stored else []
    if not inputs:
        return [record.source_of(scene, folder) for scene in scenes]
    sources = find_sources(inputs, stack_bands=info.scaling.source_bands > 1)
    places = {scene.path: place for place, scene in enumerate(scenes)}
    paths = [source_name(s) if isinstance(s, str) else str(absolute_path(s)) for s in sources]
    if sorted(paths) != sorted(places):
        return sources
    return [source for _, source in sorted(zip(map(places.__getitem__, paths), sources))]


def _difference(folder: Path, subject: Subject, stored: Header, request: Request) -> str | None:
    """The first thing that keeps the stored detections from being used."""
    header = subject.header
    if (header.model.identity, header.classes) != (stored.model.identity, stored.classes):
        return f"the model is not the one that it was started with ({stored.model.name})"
    for name in header.options | stored.options:
        if header.options.get(name) != stored.options.get(name):
            return f"it was started with another value for {name}"
    if header.visits != stored.visits:
        return "it was started with another value for visits"
    if [(z.name, z.polygons) for z in header.zones] != [(z.name, z.polygons) for z in stored.zones]:
        return "it was started with another area of interest"
    threshold = request.options.threshold
    if threshold is not None and threshold < stored.lowest_score:
        return f"it keeps no detections below a score of {stored.lowest_score:g}"
    if len(header.scenes) != len(stored.scenes):
        return f"it is of {len(stored.scenes):,} input(s), not {len(header.scenes):,}"
    if not (folder / record.GROUND).exists():
        return None if header.scenes == stored.scenes else "its inputs are others"
    for scene, ground in zip(subject.scenes, record.read_ground(folder)):
        if not record.is_unchanged(scene.view.scene, ground):
            return f"{scene.view.scene.name} is not the scene that it was started with"
    return None


def _zone_record(zone: Area) -> ZoneRecord:
    polygons = shapely.to_wkb(zone.shapes.polygons, hex=True).tolist()
    return ZoneRecord(zone.name, zone.shapes.crs.to_wkt(), polygons)


def _zone(zone: ZoneRecord, folder: Path) -> Area:
    try:
        crs = CRS.from_wkt(zone.crs)
        polygons = shapely.from_wkb(zone.polygons)
    except (ValueError, shapely.errors.ShapelyError) as error:
        raise record.damaged(folder / record.HEADER, error) from error
    if names_a_grid_file(crs):
        raise SpeckDetError(f"{folder / record.HEADER}, {zone.name}: {GRID_FILE_FAULT}.")
    return Area(zone.name, GroundShapes.of(polygons, crs))


def _as_json(value: dict[str, Any]) -> dict[str, Any]:
    """As it will be read back: with lists for tuples, and Python's numbers for NumPy's."""
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))
