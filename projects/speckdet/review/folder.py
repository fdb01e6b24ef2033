"""Starting a review's folder, or holding one that is there against what is asked for now."""

import json
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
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
from speckdet.files import digest
from speckdet.imagery.geo.areas import Area
from speckdet.imagery.geo.georeference import GRID_FILE_FAULT, names_a_grid_file
from speckdet.imagery.geo.ground_shapes import GroundShapes
from speckdet.imagery.io.sources import Source, find_sources, source_name
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import find_model, is_detectron2s, is_exported, shipped_models
from speckdet.model_files.stored_graph import read_graphs
from speckdet.own_files import make_output_folder
from speckdet.prediction.provenance import as_unicode
from speckdet.prediction.summary import withdraw_summary
from speckdet.review.ground import Ground
from speckdet.review.journal import holds_work, start_journal, writing
from speckdet.review.scenes import ReviewScene, absolute_path, open_scenes
from speckdet.review.untaught import Blind, Description, described, untaught_info
from speckdet.words import counted

#: Each scene's candidates, until all are there.
UNFINISHED = ".detecting"


class Request(NamedTuple):
    """What the user names. Whatever is left out stays as the folder has it."""

    inputs: Sequence[str | Path]
    model: ModelRecord | None
    options: Options
    zones: Sequence[Area]
    visits: str | None
    description: Description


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
    if not model.is_trained:
        return Runner(Blind(), ModelInfo.from_header(model.info, folder / record.HEADER))
    runner = None
    if model.path and not record.is_on_another_share(model.path, folder):
        runner = Runner.load(model.path, device, mixed_precision)
    if runner is None or runner.identity != model.identity:
        raise SpeckDetError(
            f"{folder}: detection has not ended, and its model, {model.path or model.name}, has "
            "changed or is no file on this computer. Pass --model."
        )
    return runner


def model_to_improve(folder: Path, header: Header) -> Path | None:
    """The file of the model that a review was started with, if it had one."""
    model = header.model
    if not model.is_trained:
        return None
    path = None
    if model.path and not record.is_on_another_share(model.path, folder):
        if is_exported(model.path) or is_detectron2s(model.path):
            raise _not_improvable(model)
        with suppress(SpeckDetError):
            path = find_model(model.path)
    if path and not read_graphs(path)[0]:
        raise _not_improvable(model)
    if path is None or digest(path) != model.identity:
        raise SpeckDetError(
            f"{model.path or model.name} has changed, or is no model file on this computer, so it "
            "can't be taught. Put it back, or start a review without --model."
        )
    return path


def _not_improvable(model: ModelRecord) -> SpeckDetError:
    return SpeckDetError(
        f"Only SpeckNet's model files can be taught, and {model.name} is none. Start a review "
        "without --model, or pass this review's folder to `speckdet train` as --data."
    )


def with_model(subject: Subject, folder: Path, model: ModelRecord, lowest_score: float) -> Subject:
    info = ModelInfo.from_header(model.info, folder / record.HEADER)
    header = msgspec.structs.replace(
        subject.header,
        classes=info.classes,
        shape=info.shape,
        model=model,
        lowest_score=lowest_score,
    )
    return subject._replace(header=header, info=info)


def lowest_score_for(*thresholds: float) -> float:
    return round(LOWEST_SHARE * min(thresholds), 3)


def describe_again(
    folder: Path, subject: Subject, ground: Ground, description: Description
) -> tuple[Subject, Ground]:
    """Starts a review that has no model again, without reading its scenes."""
    model = _untaught_record(described(subject.info, description))
    subject = with_model(subject, folder, model, subject.header.lowest_score)
    header = msgspec.structs.replace(subject.header, id=uuid.uuid4().hex)
    with writing(folder):
        if holds_work(folder):
            raise SpeckDetError(
                f"{folder} has a saved window, so its classes, shape and object size stay as they "
                "are. For others, start a review in another folder."
            )
        ground = ground.without_model(subject.info)
        (folder / record.HEADER).unlink()
        start_journal(folder, header.id)
        ground.write(folder)
        record.write_record(folder / record.HEADER, header)
    return subject._replace(header=header), ground


def open_folder(folder: Path, request: Request) -> Subject:
    """Until something is drawn or reviewed, a folder may be started again with anything."""
    stored = record.read_header(folder) if record.is_review(folder) else None
    if request.model and request.description != Description():
        raise SpeckDetError("A model has its own classes, shape and object size. Leave those out.")
    is_complete = bool(request.inputs and (request.model or request.description.classes))
    if stored is None:
        _check_new(folder, request)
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


def copy_without_work(target: Path, subject: Subject, ground: Ground) -> Subject:
    """The copy is another review, with an id of its own and no seed."""
    if target.is_file() or any(target.glob("[!.]*")):
        raise SpeckDetError(f"{target} is not empty. Choose a new folder for the review.")
    header = msgspec.structs.replace(subject.header, id=uuid.uuid4().hex, seed=None)
    make_output_folder(target)
    with writing(target):
        start_journal(target, header.id)
        ground.write(target)
        record.write_record(target / record.HEADER, header)
    return subject._replace(header=header)


def _check_new(folder: Path, request: Request) -> None:
    if not request.inputs:
        raise SpeckDetError(f"{folder} holds no review. To start one, pass its inputs.")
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
    if model:
        info = ModelInfo.from_header(model.info, folder / record.HEADER)
        sources = _sources(folder, request.inputs, stored, info)
    else:
        sources = find_sources(request.inputs)
        info = untaught_info(sources, Options(**options))
    if not (model and model.is_trained):
        if options.get("zoom"):
            raise SpeckDetError(
                "A new model learns the objects at the size that they have. Leave out --zoom."
            )
        info = described(info, request.description)
        model = _untaught_record(info)
    elif request.description != Description():
        raise SpeckDetError(f"{folder} was started with {model.name}, which has its own classes.")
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
        lowest_score=lowest_score_for(threshold, *info.thresholds),
    )
    return Subject(header, info, scenes, zones)


def _untaught_record(info: ModelInfo) -> ModelRecord:
    return ModelRecord("no model", None, "", _as_json(asdict(info)), is_trained=False)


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
    if not (header.model.is_trained or stored.model.is_trained) and header.model != stored.model:
        return "it was started with other classes, another shape or another object size"
    if (header.model.identity, header.classes) != (stored.model.identity, stored.classes):
        return f"the model is not the one that it was started with ({stored.model.name})"
    for name in header.options | stored.options:
        if header.options.get(name) != stored.options.get(name):
            return f"it was started with another value for {name}"
    if header.visits != stored.visits:
        return "it was started with another value for visits"
    if [(z.name, z.polygons) for z in header.zones] != [(z.name, z.polygons) for z in stored.zones]:
        return f"it was started with {'another' if stored.zones else 'no'} area of interest"
    threshold = request.options.threshold
    if threshold is not None and threshold < stored.lowest_score:
        return f"it keeps no detections below a score of {stored.lowest_score:g}"
    if len(header.scenes) != len(stored.scenes):
        return f"it is of {counted(len(stored.scenes), 'input')}, not {len(header.scenes):,}"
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
