"""Shapes as the closed rings that map formats hold. A point's ring is the point alone."""

import numpy as np
import shapely

from speckdet.errors import SpeckDetError
from speckdet.imagery.scene import Scene
from speckdet.structures.shapes import Shapes

Ring = list[list[float]]
_RING = [0, 3, 2, 1, 0]
#: WGS 84's ellipsoid.
_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137, 6.69437999014e-3


def pixel_rings(shapes: Shapes, aspect: float = 1) -> np.ndarray:
    """(N, 5, 2), counter-clockwise on the screen, or (N, 1, 2) for points. Oriented boxes have
    right angles where a pixel is `aspect` times as wide as it is high.
    """
    if shapes.kind == "oriented":
        return shapes.scale(aspect, 1).corners[:, _RING] / (aspect, 1)
    return shapes.centres[:, None] if shapes.kind == "point" else shapes.corners[:, _RING]


def lonlat_rings(shapes: Shapes, scene: Scene) -> np.ndarray:
    """(N, 5, 2) counter-clockwise rings of longitude and latitude in WGS 84.

    Each ring starts from -180 to 180 and is continuous, so one on the antimeridian runs past it.
    """
    assert scene.ground is not None
    try:
        rings = scene.ground.to_lonlat(pixel_rings(shapes, scene.aspect)[:, :4])
    except ValueError as error:
        raise SpeckDetError(
            f"{scene.name}: its coordinates can't be turned into longitude and latitude ({error}). "
            "Correct its georeferencing."
        ) from error
    first = (rings[:, :1, 0] + 180) % 360 - 180
    rings[..., 0] = first + (rings[..., 0] - rings[:, :1, 0] + 180) % 360 - 180
    if shapes.kind == "point":
        return rings
    rings = rings[:, [0, 1, 2, 3, 0]]
    across, down = rings[:, 1] - rings[:, 0], rings[:, 3] - rings[:, 0]
    clockwise = across[:, 0] * down[:, 1] < across[:, 1] * down[:, 0]
    rings[clockwise] = rings[clockwise, ::-1]
    return rings


def measures(rings: np.ndarray) -> dict[str, np.ndarray]:
    """Each box's length and width in metres, and its heading: degrees clockwise from true north,
    from 0 to 180, since a box has no front.
    """
    latitudes = np.radians(rings[:, :1, 1])
    flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(latitudes) ** 2
    radii = np.dstack([np.cos(latitudes), (1 - _ECCENTRICITY_SQUARED) / flattening])
    edges = np.radians(np.diff(rings, axis=1)) * radii * (_RADIUS / np.sqrt(flattening))[..., None]
    axes = (edges[:, :2] - edges[:, 2:]) / 2
    sides = np.linalg.norm(axes, axis=2)
    east, north = axes[np.arange(len(axes)), sides.argmax(axis=1)].T
    length = sides.max(axis=1)
    width = abs(np.linalg.det(axes)) / np.maximum(length, 1e-9)
    heading = np.degrees(np.arctan2(east, north)).round(2) % 180
    return {"length_m": length.round(3), "width_m": width.round(3), "heading": heading.round(2)}


def geometry(ring: Ring, on_map: bool = True) -> dict:
    """A ring as an RFC 7946 geometry, which has to be cut at the antimeridian."""
    if len(ring) == 1:
        return {"type": "Point", "coordinates": ring[0]}
    if not on_map or -179 < ring[0][0] < 179 or all(-180 <= lon <= 180 for lon, _ in ring):
        return {"type": "Polygon", "coordinates": [ring]}
    parts = []
    for shift in (-360, 0, 360):
        part = shapely.clip_by_rect(shapely.Polygon(np.add(ring, [shift, 0])), -180, -90, 180, 90)
        if part.area:
            parts.append([list(shapely.geometry.polygon.orient(part).exterior.coords)])
    return {"type": "MultiPolygon", "coordinates": parts}
