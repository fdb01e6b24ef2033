"""From pixel boxes to the ground."""

import numpy as np
import rasterio.warp
import shapely

from speckdet.errors import SpeckDetError
from speckdet.imagery.raster import Raster, transformed


def scene_rings(boxes: np.ndarray, scene: Raster) -> np.ndarray:
    """(N, 5, 2) closed rings in the scene's CRS. A transform maps pixel edges, as boxes have."""
    return transformed(boxes[:, [[0, 1], [0, 3], [2, 3], [2, 1], [0, 1]]], scene.transform)


def lonlat_rings(boxes: np.ndarray, scene: Raster) -> np.ndarray:
    """(N, 5, 2) counter-clockwise rings of longitude and latitude in WGS 84.

    Each ring starts from -180 to 180 and is continuous, so one on the antimeridian runs past it.
    """
    points = scene_rings(boxes, scene).reshape(-1, 2)
    try:
        lonlat = np.array(rasterio.warp.transform(scene.crs, "EPSG:4326", *points.T))
        if not np.isfinite(lonlat).all() or (abs(lonlat[1]) > 90).any():
            raise ValueError("they fall off the Earth")
    except Exception as error:  # GDAL's errors have no public base class.
        raise SpeckDetError(
            f"{scene.name}: its coordinates can't be turned into longitude and latitude ({error}). "
            "Correct its georeferencing."
        ) from error
    rings = lonlat.T.reshape(-1, 5, 2)
    first = (rings[:, :1, 0] + 180) % 360 - 180
    rings[..., 0] = first + (rings[..., 0] - rings[:, :1, 0] + 180) % 360 - 180
    across, down = rings[:, 1] - rings[:, 0], rings[:, 3] - rings[:, 0]
    clockwise = across[:, 0] * down[:, 1] < across[:, 1] * down[:, 0]
    rings[clockwise] = rings[clockwise, ::-1]
    return rings


def geometry(ring: list[list[float]]) -> dict:
    """A ring as an RFC 7946 geometry, which has to be cut at the antimeridian."""
    if all(-180 <= lon <= 180 for lon, _ in ring):
        return {"type": "Polygon", "coordinates": [ring]}
    parts = []
    for shift in (-360, 0, 360):
        part = shapely.clip_by_rect(shapely.Polygon(np.add(ring, [shift, 0])), -180, -90, 180, 90)
        if part.area:
            parts.append([list(shapely.geometry.polygon.orient(part).exterior.coords)])
    return {"type": "MultiPolygon", "coordinates": parts}
