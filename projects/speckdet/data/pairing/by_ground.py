"""Pairing for labels that are on the ground: each shape goes to the scenes that it lies on."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import shapely
from rasterio.crs import CRS

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats.class_field import ClassFields, Table, class_fields
from speckdet.data.formats.fields import IGNORE_FIELDS, class_text, flag
from speckdet.data.formats.label_file import Annotation, GroundLayer, ImageEntry, LabelFile
from speckdet.data.ignored_regions import cover
from speckdet.data.pairing.label_groups import label_groups
from speckdet.data.pairing.record import NoLabels, Record
from speckdet.data.pairing.scene_choice import SceneChoice
from speckdet.data.problems import Problems
from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.footprints import SceneIndex
from speckdet.imagery.geo.ground_shapes import GroundShapes
from speckdet.imagery.scene import Scene
from speckdet.structures.shapes import Shapes

#: Shapes that lie on none of their file's scenes.
Unplaced = list[tuple[shapely.Geometry, CRS]]


def place_on_scenes(
    files: Sequence[LabelFile], index: FileIndex, class_field: str | None, problems: Problems
) -> list[Record]:
    scenes = _maps(index, problems)
    fields = class_fields(_tables(files), class_field)
    choice = SceneChoice([file.path for file in files], scenes, index)
    groups = [group for file in files for group in label_groups(file, choice)]
    if len(groups) > len(files):
        choice = SceneChoice([path for path, _ in groups], scenes, index)

    @cache
    def index_of(*images: Path) -> SceneIndex:
        return SceneIndex([scenes[image] for image in images])

    records: dict[Path, Record] = {}
    owners: dict[Path, LabelFile] = {}  # the first file that could have labelled each scene
    leftovers = []
    for path, file in groups:
        named = choice.named(path)
        candidates = named or choice.candidates(path, file)
        if candidates is None:
            continue
        placed = {image: list[Annotation]() for image in named}
        on_scenes, unplaced = _place_file(file, index_of(*candidates), fields)
        placed |= on_scenes
        for image, annotations in placed.items():
            record = records.setdefault(image, Record(image, file))
            _check_second_copy(record, file, annotations)
            record.entry.annotations += annotations
            if named or annotations:
                _take_split(record, index.split_of_labels(file.path), problems)
        for image in candidates:
            owners.setdefault(image, file)
        if unplaced and (named or choice.date_of(path)):
            leftovers.append((file, unplaced, set(candidates), bool(named)))
    # A scene's own file may reach over to its neighbours, if those have their own.
    unclaimed = [image for image in scenes if image not in owners]
    for file, unplaced, chosen, is_namesake in leftovers:
        _check_unplaced(file, unplaced, index_of(*(unclaimed if is_namesake else scenes)), chosen)
    for image in scenes.keys() - records.keys():
        reason = NoLabels.BEYOND_SHAPES if image in owners else NoLabels.NO_VECTOR_FILE
        records[image] = Record(image, owners.get(image), ImageEntry(), no_labels=reason)
    return [records[image] for image in scenes]


def _tables(files: Sequence[LabelFile]) -> Iterator[tuple[LabelFile, Table]]:
    for file in files:
        for layer in file.layers:
            if len(layer.geometries):
                yield file, {name: column.tolist() for name, column in layer.fields.items()}


def _take_split(record: Record, split: str | None, problems: Problems) -> None:
    """A scene in no split's folder goes with the file whose shapes lie on it."""
    record.label_split = record.label_split or split
    if split and record.label_split != split:
        message = f"it has shapes of both {record.label_split} and {split}. Split by whole scenes."
        problems.report("two-splits", record.image, message)


def _check_unplaced(
    file: LabelFile, unplaced: Unplaced, index: SceneIndex, chosen: set[Path]
) -> None:
    """Its name has chosen its scenes, but a name may mislead: a number need not be a date."""
    for shape, crs in unplaced:
        if others := [scene for scene in index.under(shape, crs) if scene.path not in chosen]:
            message = (
                "its name ties it to certain scenes, but some of its shapes lie only on others, "
                f"such as {others[0].path.name}. If it labels those too, give it a name with no "
                "date and no scene's name in it. If not, delete those shapes."
            )
            file.report("unclear-scene", message)
            return


def _check_second_copy(record: Record, file: LabelFile, annotations: Sequence[Annotation]) -> None:
    if record.source == file.path:
        return
    before, new = (
        Shapes.from_outlines([row.outline for row in rows if not row.ignored])
        for rows in (record.entry.annotations, annotations)
    )
    if not (new.areas.any() or before.areas.any()):
        before = before.grown(3)
        new = new.grown(3)
    rows, _, iou = new.overlaps(before)
    if 2 * len(set(rows[iou > 0.5])) > min(len(before), len(new)) > 2:
        file.report(
            "rival-labels",
            f"it labels the same objects on {record.image.name} as {record.source.name} does. Move "
            "one of them out of the set, or name each as the scene that it was drawn on.",
        )


def _maps(index: FileIndex, problems: Problems) -> dict[Path, Scene]:
    scenes = {}
    for image in index.images:
        try:
            with index.scene(image) as scene:
                if scene.ground:
                    scenes[image] = scene
                else:
                    cause = scene.georeferencing_fault or "it has no CRS"
                    problems.report("no-map", image, f"left out: {cause}.", severity="warning")
        except SpeckDetError as error:
            problems.report("bad-image", image, str(error), split=index.split_of(image) or "train")
    return scenes


def _annotations(
    file: LabelFile, layer: GroundLayer, class_field: str | None
) -> dict[int, Annotation]:
    """By row, and still without outlines."""
    several = len(file.layers) > 1
    rows = {}
    names = layer.fields[class_field].tolist() if class_field else None
    for row, shape in enumerate(layer.geometries):
        where = f"layer {layer.name}, feature {row + 1}" if several else f"feature {row + 1}"
        try:
            ignored = any(
                flag(layer.fields[key][row]) for key in IGNORE_FIELDS if key in layer.fields
            )
            name = class_text(names[row]) if names else layer.name if several else "object"
            if shape is None or shape.is_empty or shapely.get_dimensions(shape) == 1:
                raise ValueError("it is no polygon and no point. Draw it as one, or buffer it.")
            if name is None and not ignored:
                raise ValueError(f'its "{class_field}" is empty. Fill it in.')
            rows[row] = Annotation((), name, ignored, where)
        except ValueError as error:
            file.report("bad-feature", str(error), where)
    return rows


def _place_file(
    file: LabelFile, scenes: SceneIndex, fields: ClassFields
) -> tuple[dict[Path, list[Annotation]], Unplaced]:
    """The annotations of each scene that lies under the box around the file's shapes."""
    unplaced: Unplaced = []
    by_image: dict[Path, list[Annotation]] = {}
    for layer in file.layers:
        if not (by_row := _annotations(file, layer, fields.get(tuple(layer.fields)))):
            continue
        shapes = GroundShapes.of(layer.geometries[list(by_row)], layer.crs)
        features = list(by_row.values())
        annotations = [features[owner] for owner in shapes.owners]
        placed = np.zeros(len(annotations), bool)
        for scene in scenes.under(shapes.extent, shapes.crs):
            on_scene = by_image.setdefault(scene.path, [])
            for row, outline, rings in _outlines(shapes, annotations, scene):
                on_scene.append(annotations[row]._replace(outline=outline, rings=rings))
                placed[row] = True
        unplaced += [(shape, shapes.crs) for shape in shapes.polygons[~placed]]
        if placed.any():
            for row in np.flatnonzero(~placed).tolist():
                file.report(
                    "outside", "left out: it lies on no scene.", annotations[row].where, "repaired"
                )
        else:
            file.report(
                "unreadable-labels",
                f"none of its shapes lies on a georeferenced scene. Check that its CRS "
                f"({layer.crs.to_string()[:60]}) is the one it was drawn in, that x and y are not "
                "swapped, and that the scenes are in the same folder.",
            )
    return by_image, unplaced


def _outlines(
    shapes: GroundShapes, annotations: Sequence[Annotation], scene: Scene
) -> Iterator[tuple[int, Sequence[float], list[Sequence[float]]]]:
    """Each point, each object's box and polygon, and each ignored region's boxes, on the scene."""
    try:
        rows, near = shapes.on(scene)
    except ValueError:  # They have no place in its CRS, and so none on it.
        return
    points, owners = shapely.get_coordinates(near, return_index=True)
    rings = np.split(points.ravel(), 2 * np.searchsorted(owners, np.arange(1, len(near))))
    for row, shape, ring, bounds in zip(
        rows.tolist(), near, rings, shapely.bounds(near).round(2).tolist()
    ):
        if len(ring) == 2:
            if 0 <= bounds[0] <= scene.width and 0 <= bounds[1] <= scene.height:
                yield row, tuple(bounds[:2]), []
            continue
        boxes = [bounds]
        polygons = [ring.tolist()]
        if annotations[row].ignored:
            covering = np.round(cover(shape, scene.width, scene.height), 2).tolist()
            boxes = list(dict.fromkeys(map(tuple, covering)))
            polygons = []
        for x0, y0, x1, y1 in boxes:
            if min(x1, y1) > 0 and x0 < scene.width and y0 < scene.height:
                yield row, (x0, y0, x1, y1), polygons
