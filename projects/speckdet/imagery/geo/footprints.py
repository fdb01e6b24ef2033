"""Geometries between a scene's pixels, the ground and other scenes' pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
import shapely.affinity
from rasterio.crs import CRS

from speckdet.imagery.geo.georeference import reproject
from speckdet.imagery.scene import Scene

LONLAT = CRS.from_epsg(4326)
_EQUAL_AREA = CRS.from_epsg(6933)
_WORLD = shapely.box(-180, -90, 180, 90)
#: In px. The edge of nodata is known no better: it is cut to pixels, traced and simplified.
_SLIVER_WIDTH = 3


def outline(scene: Scene) -> shapely.Geometry:
    return shapely.box(0, 0, scene.width, scene.height)


def polygons_of(geometry: shapely.Geometry) -> shapely.Geometry:
    """Valid, and without the lines and points that are left where two outlines only touch."""
    return shapely.make_valid(geometry).buffer(0)


def shows_some_of(ground: shapely.Geometry, area: shapely.Geometry) -> bool:
    """Whether they share more than the sliver that is left where one was cut along the other.

    Both are in pixels. Of a part of the area that is itself that thin, any pixel counts.
    """
    for part in shapely.get_parts(area):
        shared = part.intersection(ground)
        if shared.area >= 1 and (not _is_sliver(shared) or _is_sliver(part)):
            return True
    return False


def _is_sliver(geometry: shapely.Geometry) -> bool:
    # Shrinking a long outline is slow, and its area mostly shows that it is too wide.
    if geometry.area > _SLIVER_WIDTH * geometry.length:
        return False
    return geometry.buffer(-_SLIVER_WIDTH / 2).is_empty


def points_to_ground(points: np.ndarray, scene: Scene, crs: CRS) -> np.ndarray:
    """Raises ValueError if they have no place in that CRS."""
    assert scene.ground is not None
    return reproject(scene.ground.to_map(points), scene.ground.crs, crs)


def points_to_pixels(points: np.ndarray, crs: CRS, scene: Scene) -> np.ndarray:
    assert scene.ground is not None
    points = reproject(points, crs, scene.ground.crs)
    if scene.ground.crs.is_geographic:
        points = _near(
            points, scene.ground.to_map(np.array([[scene.width, scene.height]]) / 2)[0, 0]
        )
    return scene.ground.to_pixels(points)


def to_ground(geometry: shapely.Geometry, scene: Scene, crs: CRS) -> shapely.Geometry:
    fine = shapely.segmentize(geometry, max(scene.width, scene.height) / 8)
    return shapely.transform(fine, lambda xy: points_to_ground(xy, scene, crs))


def to_pixels(geometries: Any, crs: CRS, scene: Scene) -> Any:
    return shapely.transform(geometries, lambda xy: points_to_pixels(xy, crs, scene))


def between(points: np.ndarray, source: Scene, target: Scene) -> np.ndarray:
    """From one scene's pixels to another's."""
    assert source.ground is not None
    return points_to_pixels(source.ground.to_map(points), source.ground.crs, target)


def local_matrix(point: np.ndarray, source: Scene, target: Scene) -> np.ndarray:
    """(2, 3): the affine map that `between` is, near a point of the source."""
    origin, *steps = between(point + np.array([[0, 0], [1, 0], [0, 1]]), source, target)
    linear = (np.array(steps) - origin).T
    return np.column_stack([linear, origin - linear @ point])


def moved(geometry: shapely.Geometry, source: Scene, target: Scene) -> shapely.Geometry:
    if source is target or geometry.is_empty:
        return geometry
    fine = shapely.segmentize(geometry, max(source.width, source.height) / 8)
    return shapely.make_valid(shapely.transform(fine, lambda xy: between(xy, source, target)))


def footprint(scene: Scene, crs: CRS, margin: float = 0) -> shapely.Geometry:
    """With a margin in px. One across 180° stands whole on both sides."""
    box = shapely.box(-margin, -margin, scene.width + margin, scene.height + margin)
    ring = shapely.get_coordinates(shapely.segmentize(box, max(scene.width, scene.height) / 4))
    try:
        ring = points_to_ground(ring, scene, crs)
    except ValueError:
        return shapely.Polygon()
    if not np.isfinite(ring).all():
        return shapely.Polygon()
    if not crs.is_geographic:
        return shapely.Polygon(ring)
    ring = _near(ring, ring[0, 0])
    return shapely.MultiPolygon(
        [shapely.Polygon(ring + np.array([turn, 0])) for turn in (-360, 0, 360)]
    )


def in_lonlat(polygons: shapely.Geometry, crs: CRS) -> shapely.Geometry:
    """Cut at 180°, so that the same ground has the same coordinates in whichever CRS it came."""
    if polygons.is_empty:
        return polygons
    fine = shapely.segmentize(polygons, polygons.envelope.length / 64)
    lonlat = shapely.transform(fine, lambda xy: reproject(xy, crs, LONLAT))
    if crs != LONLAT:
        lonlat = shapely.transform(lonlat, lambda xy: _near(xy, xy[0, 0]))
    turns = [shapely.affinity.translate(polygons_of(lonlat), turn) for turn in (-360, 0, 360)]
    return polygons_of(shapely.union_all(shapely.intersection(turns, _WORLD)))


def ground_under(polygons: shapely.Geometry, scene: Scene) -> shapely.Geometry:
    """From a scene's pixels to longitude and latitude. Empty if it has no place on Earth."""
    if not (scene.ground and scene.resolution) or polygons.is_empty:
        return shapely.Polygon()
    return in_lonlat(to_ground(polygons, scene, scene.ground.crs), scene.ground.crs)


def hectares(lonlat: shapely.Geometry) -> float:
    fine = shapely.segmentize(lonlat, 0.1)
    return shapely.transform(fine, lambda xy: reproject(xy, LONLAT, _EQUAL_AREA)).area / 10_000


def metric_crs(scenes: Sequence[Scene]) -> CRS:
    """One whose unit is a metre on the ground: the scenes' own if it is, as UTM is and Web Mercator
    is not, or else one that keeps areas, around the first scene.
    """
    first = scenes[0]
    assert first.ground is not None and first.resolution is not None
    steps = np.array([first.width, first.height]) / 2 + [[0, 0], [1, 0], [0, 1]]
    centre, *beside = first.ground.to_map(steps)
    is_true = np.allclose(np.linalg.norm(beside - centre, axis=1), first.resolution, 0.003, 0)
    if is_true and all(scene.ground and scene.ground.crs == first.ground.crs for scene in scenes):
        return first.ground.crs
    longitude, latitude = first.ground.to_lonlat(steps)[0].round(3).tolist()
    return CRS.from_dict(proj="laea", lon_0=longitude, lat_0=latitude, datum="WGS84", units="m")


class SceneIndex:
    """Which of many scenes lie under some ground."""

    def __init__(self, scenes: Sequence[Scene]):
        self._scenes = scenes
        self._trees: dict[CRS, tuple[shapely.STRtree, np.ndarray]] = {}

    def under(self, geometry: shapely.Geometry, crs: CRS) -> list[Scene]:
        if crs not in self._trees:
            shapes = np.array([footprint(scene, crs, margin=1) for scene in self._scenes], object)
            parts, owners = shapely.get_parts(shapes, return_index=True)
            self._trees[crs] = shapely.STRtree(parts), owners
        tree, owners = self._trees[crs]
        return [self._scenes[row] for row in np.unique(owners[tree.query(geometry, "intersects")])]


def neighbours(
    first: Sequence[Scene], second: Sequence[Scene], margin: float = 0
) -> list[list[int]]:
    """The rows in each of the pairs of maps whose ground meets, in order."""

    def footprints(scenes: Sequence[Scene]) -> np.ndarray:
        shapes = [footprint(scene, LONLAT, margin) if scene.ground else None for scene in scenes]
        return np.array(shapes, object)

    ours = footprints(first)
    theirs = ours if second is first else footprints(second)
    parts, owners = shapely.get_parts(theirs, return_index=True)
    # Theirs stand at each turn of the globe, so ours need only stand at the middle one.
    rows, columns = shapely.STRtree(parts).query(shapely.get_geometry(ours, 1), "intersects")
    pairs = np.unique(rows * len(second) + owners[columns])
    return np.column_stack(np.divmod(pairs, max(len(second), 1))).tolist()


def neighbours_of_each(scenes: Sequence[Scene], margin: float = 0) -> list[list[int]]:
    """For each scene, the rows of the others that it meets, in order."""
    others: list[list[int]] = [[] for _ in scenes]
    for row, other in neighbours(scenes, scenes, margin):
        if other != row:
            others[row].append(other)
    return others


def _near(points: np.ndarray, longitude: float) -> np.ndarray:
    """With each longitude moved by whole turns to within half a turn of this one."""
    turns = np.round((points[..., 0] - longitude) / 360)
    return points - turns[..., None] * [360, 0]
