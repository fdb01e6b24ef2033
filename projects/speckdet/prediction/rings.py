"""Shapes as the closed rings that map formats hold."""

import numpy as np
import shapely

from speckdet.errors import SpeckDetError
from speckdet.imagery.scene import Scene
from speckdet.structures.shapes import Shapes

Ring = list[list[float]]
_RING = [0, 3, 2, 1, 0]


def pixel_rings(shapes: Shapes) -> np.ndarray:
    """(N, 5, 2), counter-clockwise on the screen."""
    return shapes.corners[:, _RING]


def lonlat_rings(shapes: Shapes, scene: Scene) -> np.ndarray:
    """(N, 5, 2) counter-clockwise rings of longitude and latitude in WGS 84.

    Each ring starts from -180 to 180 and is continuous, so one on the antimeridian runs past it.
    """
    assert scene.ground is not None
    try:
        rings = scene.ground.to_lonlat(shapes.corners)[:, _RING]
    except ValueError as error:
        raise SpeckDetError(
            f"{scene.name}: its coordinates can't be turned into longitude and latitude ({error}). "
            "Correct its georeferencing."
        ) from error
    first = (rings[:, :1, 0] + 180) % 360 - 180
    rings[..., 0] = first + (rings[..., 0] - rings[:, :1, 0] + 180) % 360 - 180
    across, down = rings[:, 1] - rings[:, 0], rings[:, 3] - rings[:, 0]
    clockwise = across[:, 0] * down[:, 1] < across[:, 1] * down[:, 0]
    rings[clockwise] = rings[clockwise, ::-1]
    return rings


def geometry(ring: Ring) -> dict:
    """A ring as an RFC 7946 geometry, which has to be cut at the antimeridian."""
    if -179 < ring[0][0] < 179 or all(-180 <= lon <= 180 for lon, _ in ring):
        return {"type": "Polygon", "coordinates": [ring]}
    parts = []
    for shift in (-360, 0, 360):
        part = shapely.clip_by_rect(shapely.Polygon(np.add(ring, [shift, 0])), -180, -90, 180, 90)
        if part.area:
            parts.append([list(shapely.geometry.polygon.orient(part).exterior.coords)])
    return {"type": "MultiPolygon", "coordinates": parts}
