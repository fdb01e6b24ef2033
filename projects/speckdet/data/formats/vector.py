"""Georeferenced scenes, labelled with polygons in GeoJSON, a GeoPackage or a shapefile."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyogrio.raw
import rasterio.warp
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats.records import Box, Reading, Record, flag
from speckdet.data.ignored_regions import cover
from speckdet.errors import SpeckDetError
from speckdet.files import MAX_DOCUMENT_BYTES, read_json, refuse_large
from speckdet.imagery.raster import FileRaster, Raster, transformed

CLASS_FIELDS = ("class", "class_name", "classname", "category", "label", "type", "name")
IGNORE_FIELDS = ("ignore", "iscrowd", "difficult")


class _Layer(NamedTuple):
    crs: str
    shapes: np.ndarray  # of shapely geometries
    boxes: list[Box]  # one per shape, still without corners


def read_vector(tree: FileIndex, files: Sequence[Path]) -> Reading:
    reading = Reading(names=list(tree.class_names))
    scenes: dict[Path, Raster] = {}
    for image in tree.images:
        try:
            with FileRaster(image) as raster:
                scenes[image] = raster
        except SpeckDetError as error:
            reading.report("bad-image", image, str(error), split=tree.split_of(image) or "train")

    records: dict[Path, Record] = {}
    splits: dict[Path, str | None] = {}
    for path in files:
        split = tree.split_of(path, by_name=True)
        named = [image for image in tree.find_image(path.name, split, path) if image in scenes]
        covered = {
            image: scenes[image]
            for image in named or scenes
            if scenes[image].georeferenced
            and (named or split is None or tree.split_of(image) in (split, None))
        }
        before = {
            image: len(records.setdefault(image, Record(image, path)).boxes) for image in covered
        }
        try:
            for layer in _layers(path, split, reading):
                _place(layer, path, split, covered, records, reading)
        except SpeckDetError as error:
            reading.report("unreadable-labels", path, str(error), split=split)
        # A scene in no split's folder goes with the file whose shapes lie on it.
        for image in covered if split else ():
            claimed = named or len(records[image].boxes) > before[image]
            if claimed and splits.setdefault(image, split) != split:
                message = (
                    f"it has shapes of both {splits[image]} and {split}. Split by whole scenes."
                )
                reading.report("two-splits", image, message)

    for image, scene in scenes.items():
        record = records.get(image)
        if record is not None:
            split = tree.split_of(image) or splits.get(image)
            reading.add(split or "train", record)
        else:
            cause = "no vector file goes with it" if scene.georeferenced else "it has no CRS"
            reading.report("unlabelled", image, f"left out: {cause}.", severity="warning")
    return reading


def _layers(path: Path, split: str | None, reading: Reading) -> list[_Layer]:
    refuse_large(path, MAX_DOCUMENT_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"):  # What matters in them is reported below.
            names = [name for name, geometry in pyogrio.list_layers(path) if geometry is not None]
            tables = [pyogrio.raw.read(path, layer=name, force_2d=True) for name in names]
    except (DataSourceError, DataLayerError, ValueError) as error:
        cause = str(error).partition(";")[0]
        raise SpeckDetError(
            f"not a readable vector file ({cause}). Export it again, as UTF-8."
        ) from error

    if path.suffix.lower().endswith("json"):
        # GDAL passes over a malformed feature without a word.
        document, read = read_json(path), sum(len(table[2]) for table in tables)
        if isinstance(document, dict) and (lost := len(document.get("features") or []) - read) > 0:
            raise SpeckDetError(f'{lost} feature(s) lack "type": "Feature". Correct them.')

    layers = []
    for name, (meta, _, geometry, columns) in zip(names, tables):
        if meta["crs"] is None:
            raise SpeckDetError("it has no CRS. Export it with one; a shapefile's is in its .prj.")
        fields = {field.lower(): column for field, column in zip(meta["fields"], columns)}
        class_field = next((field for field in CLASS_FIELDS if field in fields), None)
        default = str(name) if len(names) > 1 else "object"
        if class_field is None and len(geometry):
            message = f'layer {name} has no "class" field, so its shapes are all "{default}".'
            reading.report("unnamed-classes", path, message, split=split, severity="warning")
        shapes, boxes, kept = shapely.from_wkb(geometry, on_invalid="ignore"), [], []
        for row, shape in enumerate(shapes):
            where = f"{f'layer {name}, ' * (len(names) > 1)}feature {row + 1}"
            try:
                ignored = any(flag(fields[key][row]) for key in IGNORE_FIELDS if key in fields)
                label = _label(fields[class_field][row]) if class_field else default
                if shape is None or shape.is_empty or shapely.get_dimensions(shape) < 2:
                    raise ValueError("it is no polygon, so it has no size. Draw or buffer it.")
                if label is None and not ignored:
                    raise ValueError(f'its "{class_field}" is empty. Fill it in.')
            except ValueError as error:
                reading.report("bad-feature", path, str(error), where, split)
                continue
            kept.append(row)
            boxes.append(Box((0, 0, 0, 0), label, ignored, where))
        # QGIS saves each polygon as a multipolygon. One with several parts is several objects.
        parts, owners = shapely.get_parts(shapes[kept], return_index=True)
        layers.append(_Layer(meta["crs"], parts, [boxes[owner] for owner in owners]))
    return layers


def _label(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return (f"{value:g}" if isinstance(value, float) else str(value).strip()) or None


def _place(
    layer: _Layer,
    path: Path,
    split: str | None,
    scenes: dict[Path, Raster],
    records: dict[Path, Record],
    reading: Reading,
) -> None:
    """Add each object's enclosing box, and each ignored region's boxes, to the scenes touched."""
    by_crs = defaultdict(list)
    for image, scene in scenes.items():
        by_crs[scene.crs].append(image)
    placed = np.zeros(len(layer.boxes), bool)
    for crs, images in by_crs.items() if layer.boxes else ():
        shapes = _reproject(layer.shapes, layer.crs, crs)
        index = shapely.STRtree(shapes)
        for image in images:
            scene = scenes[image]
            outline = _mapped(shapely.box(0, 0, scene.width, scene.height), scene.transform)
            rows = np.sort(index.query(outline))
            near = _mapped(shapes[rows], ~scene.transform)
            for row, shape, bounds in zip(rows, near, shapely.bounds(near).round(2).tolist()):
                box, parts = layer.boxes[row], [bounds]
                if box.ignored:
                    covering = np.round(cover(shape, scene.width, scene.height), 2).tolist()
                    parts = list(dict.fromkeys(map(tuple, covering)))
                for x0, y0, x1, y1 in parts:
                    if min(x1, y1) > 0 and x0 < scene.width and y0 < scene.height:
                        records[image].boxes.append(box._replace(corners=(x0, y0, x1, y1)))
                        placed[row] = True
    if layer.boxes and not placed.any():
        raise SpeckDetError(
            f"none of its shapes lies on a georeferenced scene. Check that its CRS ({layer.crs}) "
            "is the one it was drawn in, and that the scenes are in the same folder."
        )
    for row in np.flatnonzero(~placed):
        where = layer.boxes[row].where
        reading.report("outside", path, "left out: it lies on no scene.", where, split, "repaired")


def _mapped(shapes: Any, transform: rasterio.Affine) -> Any:
    return shapely.transform(shapes, lambda xy: transformed(xy, transform))


def _reproject(shapes: np.ndarray, source: str, target: Any) -> np.ndarray:
    try:
        return shapely.transform(
            shapes, lambda xy: np.column_stack(rasterio.warp.transform(source, target, *xy.T))
        )
    except Exception as error:  # GDAL's errors have no public base class.
        raise SpeckDetError(
            f"its coordinates don't fit its CRS, {source[:60]} ({error}). Export it with the CRS "
            "that it was drawn in; GeoJSON without one means longitude and latitude."
        ) from error
