"""Windows and their objects as GeoPackages, and corrections that come back in one from QGIS."""

import hashlib
import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from rasterio.crs import CRS

from speckdet.data.formats import reader
from speckdet.data.formats.label_file import GroundLayer, Hints
from speckdet.errors import SpeckDetError
from speckdet.files import whole_file
from speckdet.imagery.geo.footprints import LONLAT, points_to_ground, to_pixels
from speckdet.imagery.scene import Scene
from speckdet.prediction.formats.gpkg import write_layer
from speckdet.prediction.provenance import Provenance
from speckdet.prediction.rings import pixel_rings
from speckdet.review.desk import Desk
from speckdet.review.window import as_objects
from speckdet.structures import rotated
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import Kind
from speckdet.words import counted

logger = logging.getLogger(__name__)

TO_CORRECT = "to-correct"
_FIELDS = {"windows": ["window", "done", "cant_tell", "review"], "objects": ["class"]}


def hand_out(desk: Desk, size: int, provenance: Provenance) -> list[Path]:
    """Adds windows to each visit's file, until it has all that are open among the first `size`.
    What is in the file already stays as it is.
    """
    if picture := next((s for s in desk.ground.scenes if not s.view.scene.ground), None):
        raise SpeckDetError(
            f"{picture.name} is not georeferenced, so its windows have no place in a layer. "
            "Correct them with `speckdet review`."
        )
    desk.freeze()
    paths = []
    for tally in desk.tallies:
        path = layer_path(desk.folder, tally.visit, len(desk.ground.visits))
        layers = _read(desk, path) if path.exists() else {}
        listed = set(layers["windows"].fields["window"].tolist()) if layers else set()
        if windows := [window for window in tally.to_reach(size) if window not in listed]:
            if path.with_name(f"{path.name}-wal").exists():
                raise SpeckDetError(f"{path} is open in another program. Close it there first.")
            with whole_file(path) as partial:
                if layers:
                    shutil.copyfile(path, partial)
                write_windows(partial, desk, windows, provenance, layers)
        if path.exists():
            paths.append(path)
    return paths


def write_windows(
    path: Path,
    desk: Desk,
    windows: Sequence[int],
    provenance: Provenance,
    present: dict[str, GroundLayer] | None = None,
) -> None:
    """The layers `windows` and `objects`. Those that are `present` in the file are added to."""
    ground = desk.ground
    scenes = [ground.scenes[ground.grid.scene_of(window)] for window in windows]
    systems = {scene.view.scene.ground.crs for scene in scenes if scene.view.scene.ground}
    crs = systems.pop() if len(systems) == 1 else LONLAT
    crs = present["windows"].crs if present else crs
    outlines = []
    shapes = []
    names = []
    for window, scene in zip(windows, scenes):
        area = ground.area_of(window) or shapely.box(*ground.grid.bounds(window))
        outlines.append(
            _on_ground(shapely.multipolygons(shapely.get_parts(area)), scene.view.scene, crs)
        )
        objects = desk.objects(window)
        rings = points_to_ground(pixel_rings(objects), scene.view.scene, crs)
        shapes += [shapely.Point(r[0]) if len(r) == 1 else shapely.Polygon(r) for r in rings]
        names += [desk.header.classes[number] for number in objects.classes]
    entries = map(desk.journal.entries.get, windows)
    states = [entry.state if entry and entry.is_settled else "open" for entry in entries]
    columns = {
        "done": np.array(states) == "done",
        "cant_tell": np.array(states) == "skipped",
        "window": np.array(windows),
        "source": np.array([scene.name for scene in scenes], object),
        "visit": np.array([ground.visits[scene.visit] for scene in scenes], object),
        "review": np.full(len(windows), desk.header.id, object),
    }
    append = bool(present)
    write_layer(
        path, "windows", np.array(outlines), "MultiPolygon", crs, columns, provenance, append
    )
    kind = "Point" if desk.header.shape == "point" else "Polygon"
    columns = {"class": np.array(names, object)}
    write_layer(path, "objects", np.array(shapes, object), kind, crs, columns, provenance, append)


def take_back(desk: Desk) -> None:
    """Saves the windows that are ticked, and that differ from when their file was last read.

    Only open windows are handed out. So if one has an answer that came from no file, the file has
    never shown that answer, and may not replace it.
    """
    for visit in range(len(desk.ground.visits)):
        path = layer_path(desk.folder, visit, len(desk.ground.visits))
        if not (desk.journal.drawn and path.exists()):
            continue
        answers, unticked = _answers(desk, path)
        _reopen_or_report(desk, path, unticked)
        digests = {window: _digest(objects) for window, objects in answers.items()}
        changed = [w for w in answers if desk.journal.imported.get(w) != digests[w]]
        kept = []
        for window in changed:
            with desk.journal.changing():
                entry = desk.journal.entries.get(window)
                if entry and entry.is_settled and not entry.imported:
                    kept.append(window)
                else:
                    desk.save(window, answers[window], imported=digests[window])
        if len(changed) > len(kept):
            logger.info("%s: %s read.", path, counted(len(changed) - len(kept), "window"))
        if kept:
            logger.warning(
                "%s: an answer from the page or from Python holds for %s. Remove the tick here, "
                "and make any change on the page.",
                path,
                ", ".join(f"window {number}" for number in kept),
            )


def _reopen_or_report(desk: Desk, path: Path, unticked: dict[int, int]) -> None:
    """`unticked` has the number of objects in each window."""
    entries = desk.journal.entries
    reopened = [window for window in unticked if window in entries and entries[window].imported]
    edited = [w for w in unticked if w not in entries and unticked[w] != len(desk.proposals(w))]
    for window in reopened:
        with desk.journal.changing():
            if window in entries:
                desk.reopen(window)
    if reopened:
        logger.info("%s: removing a tick has reopened %s.", path, counted(len(reopened), "window"))
    if edited:
        logger.warning(
            "%s has %s with edits but no tick. Edits are read once you tick done.",
            path,
            counted(len(edited), "window"),
        )


def layer_path(folder: Path, visit: int, visit_count: int) -> Path:
    """Visits show the same ground, so their windows can't share a layer."""
    number = f"-{visit + 1}" if visit_count > 1 else ""
    return folder / f"{TO_CORRECT}{number}.gpkg"


def _read(desk: Desk, path: Path) -> dict[str, GroundLayer]:
    try:
        layers = {layer.name: layer for layer in reader("vector").read(path, Hints()).layers}
    except SpeckDetError as error:
        raise SpeckDetError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
    for name, fields in _FIELDS.items():
        if name not in layers or not set(fields) <= layers[name].fields.keys():
            raise SpeckDetError(
                f"{path} needs its layer {name}, with its fields: {', '.join(fields)}. Put that "
                "back, or delete the file and pass --draw again."
            )
    windows = layers["windows"].fields
    if (windows["review"][np.isfinite(windows["window"])] != desk.header.id).any():
        raise SpeckDetError(
            f"{path} holds windows of another review. Move it back to that review's folder."
        )
    return layers


def _answers(desk: Desk, path: Path) -> tuple[dict[int, Detections | None], dict[int, int]]:
    """By window that is ticked: its objects, or None if the person can't tell. And by window that
    is not: how many objects it has.
    """
    layers = _read(desk, path)
    layer = layers["objects"]
    shapes, features = shapely.get_parts(layer.geometries, return_index=True)
    tree = shapely.STRtree(shapes)
    answers: dict[int, Detections | None] = {}
    unticked = {}
    ticks = layers["windows"].fields
    for number, done, cant_tell in zip(ticks["window"], ticks["done"], ticks["cant_tell"]):
        if not np.isfinite(number):
            continue
        window = int(number)
        try:
            desk.check(window, None)
            if cant_tell == 1:
                answers[window] = None
                continue
            scene = desk.ground.scenes[desk.ground.grid.scene_of(window)].view.scene
            box = shapely.box(*desk.ground.grid.bounds(window)).buffer(1)
            near = np.sort(tree.query(_on_ground(box, scene, layer.crs), "intersects"))
            geometry = _geometry(to_pixels(shapes[near], layer.crs, scene), desk.header.shape)
            if done != 1:
                unnamed = Detections(geometry, np.ones(len(near)), np.zeros(len(near)))
                unticked[window] = len(desk.inside(window, unnamed))
                continue
            names = [
                _class(cell, desk.header.classes) for cell in layer.fields["class"][features[near]]
            ]
            objects = as_objects(geometry, names, desk.header.classes, desk.header.shape)
        except SpeckDetError as error:
            raise SpeckDetError(f"{path}, window {window}: {error}") from error
        answers[window] = desk.inside(window, objects)
    return answers, unticked


def _class(cell: object, classes: list[str]) -> str:
    text = str(cell or "").strip()
    if not text and len(classes) > 1:
        raise SpeckDetError(f"an object has no class. Give it one of: {', '.join(classes)}.")
    spellings = {name.casefold(): name for name in classes} | {"": classes[0]}
    return text if text in classes else spellings.get(text.casefold(), text)


def _geometry(shapes: np.ndarray, kind: Kind) -> np.ndarray:
    if kind == "point":
        return shapely.get_coordinates(shapely.centroid(shapes))
    if kind == "box":
        return shapely.bounds(shapes)
    return rotated.around(*shapely.get_coordinates(shapes, return_index=True))


def _on_ground(area: shapely.Geometry, scene: Scene, crs: CRS) -> shapely.Geometry:
    return shapely.transform(area, lambda points: points_to_ground(points, scene, crs))


def _digest(objects: Detections | None) -> str:
    rows = None
    if objects is not None:
        rows = sorted(np.column_stack([objects.geometry, objects.classes]).tolist())
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]
