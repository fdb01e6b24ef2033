"""Areas of interest: the ground that is labelled, scored or searched."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from speckdet.data.formats import LABEL_FORMATS, reader
from speckdet.data.formats.fields import class_text
from speckdet.data.formats.label_file import GroundLayer, Hints
from speckdet.data.ground_shapes import GroundShapes
from speckdet.errors import SpeckDetError
from speckdet.imagery.footprints import footprint, outline, to_pixels
from speckdet.imagery.scene import Scene

_WORD = r"aois?|rois?|areas?[-_ ]?of[-_ ]?interest|study[-_ ]?areas?"
_NAME = re.compile(rf"(?:(.*)[-_ .])?(?:{_WORD})|(?:{_WORD})[-_ ](\D.*)", re.I)


class Area(NamedTuple):
    """One feature."""

    name: str
    shapes: GroundShapes

    def on(self, scene: Scene, margin: bool = False) -> shapely.Geometry:
        """In its pixels. With `margin`, it reaches a little beyond a scene that it touches."""
        crs, parts = self.shapes.crs, []
        # Only what is near has a place in the scene's CRS, and long edges bend there.
        for near in shapely.get_parts(footprint(scene, crs, margin=64)):
            for part in shapely.intersection(
                shapely.make_valid(self.shapes.polygons), near.buffer(0)
            ):
                if part.area:
                    parts.append(to_pixels(shapely.segmentize(part, near.length / 64), crs, scene))
        whole = shapely.union_all(shapely.make_valid(parts))
        if not (margin and whole.intersection(outline(scene)).area):
            whole = whole.intersection(outline(scene))
        return shapely.set_precision(whole.buffer(0), 0.01).simplify(0.02)

    def share_under(self, scenes: Sequence[Scene]) -> float:
        ground = shapely.union_all(
            [footprint(scene, self.shapes.crs).buffer(0) for scene in scenes]
        )
        own = shapely.union_all(shapely.make_valid(self.shapes.polygons))
        return own.intersection(ground).area / own.area


def is_area_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def rest_of_name(name: str) -> str:
    """Of an area's: "harbour" in harbour_aoi, or in aoi_harbour."""
    found = _NAME.fullmatch(name)
    return (found[1] or found[2] or "") if found else name


def read_areas(path: Path) -> list[Area]:
    """A file's polygons. If some of its layers are named as areas, only theirs."""
    if not path.is_file():
        raise SpeckDetError(f"No file at {path}. Check --aoi.")
    if path.suffix.lower() not in LABEL_FORMATS["vector"].suffixes:
        raise SpeckDetError(f"{path} is no GeoJSON, GeoPackage or shapefile. Check --aoi.")
    try:
        layers = reader("vector").read(path, Hints()).layers
    except SpeckDetError as error:
        raise SpeckDetError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
    return areas_in([layer for layer in layers if is_area_name(layer.name)] or layers, path)


def areas_in(layers: Sequence[GroundLayer], path: Path) -> list[Area]:
    areas: list[Area] = []
    for layer in layers:
        names = _names(layer)
        for row, shape in enumerate(layer.geometries):
            if shape is None or shapely.get_dimensions(shape) < 2:
                raise SpeckDetError(
                    f"{path}, feature {row + 1}: an area has to be a polygon. Draw or buffer it."
                )
            name = names[row] or f"area {len(areas) + 1}"
            areas.append(Area(name, GroundShapes.of(np.array([shape]), layer.crs)))
    if not areas:
        raise SpeckDetError(f"{path} holds no polygon, so its area of interest is empty. Draw one.")
    return areas


def _names(layer: GroundLayer) -> list[str | None]:
    """From `name` or `label`, else a field that tells the features apart: words before numbers."""
    columns = {key: [class_text(v) for v in own.tolist()] for key, own in layer.fields.items()}
    distinct = [key for key, own in columns.items() if len(set(own) - {None}) == len(own)]
    distinct.sort(key=lambda k: ("name" not in k, layer.fields[k].dtype.kind != "O", k != "id"))
    keys = [key for key in ("name", "label", *distinct, "id") if key in columns]
    return columns[keys[0]] if keys else [None] * len(layer.geometries)


def area_on(areas: Sequence[Area], scene: Scene) -> shapely.Geometry:
    """All of them together."""
    if not scene.ground:
        raise SpeckDetError(
            f"{scene.name} is not georeferenced, so an area of interest has no place on it. Crop "
            "the image instead."
        )
    return shapely.union_all([area.on(scene) for area in areas_near(areas, scene)])


def areas_near(areas: Sequence[Area], scene: Scene) -> list[Area]:
    systems = {id(area.shapes.crs): area.shapes.crs for area in areas}
    near = {key: shapely.get_parts(footprint(scene, crs, margin=1)) for key, crs in systems.items()}
    return [area for area in areas if area.shapes.tree.query(near[id(area.shapes.crs)]).size]
