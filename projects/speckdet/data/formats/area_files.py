"""Vector files and layers that hold areas of interest."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from speckdet.data.formats import LABEL_FORMATS, reader
from speckdet.data.formats.fields import class_text
from speckdet.data.formats.label_file import GroundLayer, Hints
from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.areas import Area
from speckdet.imagery.geo.ground_shapes import GroundShapes

_WORD = r"aois?|rois?|areas?[-_ ]?of[-_ ]?interest|study[-_ ]?areas?"
_NAME = re.compile(rf"(?:(.*)[-_ .])?(?:{_WORD})|(?:{_WORD})[-_ ](\D.*)", re.I)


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
    columns = {
        key: [class_text(v) for v in column.tolist()] for key, column in layer.fields.items()
    }
    distinct = [key for key, texts in columns.items() if len(set(texts) - {None}) == len(texts)]
    distinct.sort(key=lambda k: ("name" not in k, layer.fields[k].dtype.kind != "O", k != "id"))
    keys = [key for key in ("name", "label", *distinct, "id") if key in columns]
    return columns[keys[0]] if keys else [None] * len(layer.geometries)
