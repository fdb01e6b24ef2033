"""From what a user gives as `aoi` to areas."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio.crs import CRS
from rasterio.errors import CRSError

from speckdet.data.formats.area_files import areas_in, read_areas
from speckdet.data.formats.label_file import GroundLayer
from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.areas import Area
from speckdet.imagery.geo.footprints import LONLAT

#: The last is a table such as a GeoDataFrame, which we don't import.
AreaOfInterest = str | Path | Any


def areas_of(aoi: AreaOfInterest | None) -> list[Area]:
    if aoi is None:
        return []
    if isinstance(aoi, str | os.PathLike):
        return read_areas(Path(aoi))
    return areas_in([_layer(aoi)], Path("aoi"))


def _layer(table: Any) -> GroundLayer:
    """Of GeoJSON, or of anything with a `__geo_interface__`."""
    document = getattr(table, "__geo_interface__", table)
    try:
        if document["type"] == "FeatureCollection":
            features = document["features"]
        else:
            features = [document if document["type"] == "Feature" else {"geometry": document}]
        shapes = [f["geometry"] and shapely.geometry.shape(f["geometry"]) for f in features]
    except (LookupError, TypeError, ValueError, shapely.errors.ShapelyError):
        raise SpeckDetError(
            f"aoi is a {type(table).__name__} with no polygons to read. Pass a GeoDataFrame, or "
            "the path of a vector file."
        ) from None
    geometries = shapely.force_2d(np.array(shapes, object))
    rows = [feature.get("properties") or {} for feature in features]
    keys = dict.fromkeys(key for row in rows for key in row)
    fields = {str(key).lower(): _column([row.get(key) for row in rows]) for key in keys}
    return GroundLayer("aoi", _crs(table, geometries), geometries, fields)


def _column(values: list[Any]) -> np.ndarray:
    if all(isinstance(value, int | float) for value in values):
        return np.array(values)
    return np.array([None if value is None else str(value) for value in values], object)


def _crs(table: Any, geometries: np.ndarray) -> CRS:
    """As in GeoJSON, what has no `crs` at all is in longitude and latitude."""
    try:
        crs = CRS.from_user_input(getattr(table, "crs", LONLAT))
    except CRSError:
        raise SpeckDetError("aoi has no CRS. Give it one, with `set_crs`.") from None
    if crs.is_geographic and (abs(shapely.get_coordinates(geometries)) > [540, 90]).any():
        raise SpeckDetError(
            "aoi is not in longitude and latitude. Pass a GeoDataFrame with the CRS that it is in."
        )
    return crs
