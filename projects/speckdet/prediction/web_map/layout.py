"""Where the inputs lie on the page's map, whose x runs to the right and whose y runs down."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.crs import CRS

from speckdet.imagery.geo.areas import Area
from speckdet.imagery.geo.footprints import LONLAT, metric_crs, points_to_ground
from speckdet.imagery.geo.georeference import reproject
from speckdet.imagery.scene import Scene

#: From (..., 2) points in a scene's pixels to the map.
Placement = Callable[[np.ndarray], np.ndarray]
#: The zones' outlines are simplified to at most about so many corners.
_MOST_CORNERS = 100_000


class GroundFrame(NamedTuple):
    """North is up, and a unit is the finest pixel of the scenes."""

    crs: CRS
    origin: np.ndarray
    metres: float

    @classmethod
    def around(cls, scenes: Sequence[Scene]) -> "GroundFrame":
        crs = metric_crs(scenes)
        corners = np.array([points_to_ground(np.zeros(2), scene, crs) for scene in scenes])
        finest = min(min(scene.resolution or ()) for scene in scenes)
        # Places are stored as 32-bit numbers, also those of scenes on several continents.
        return cls(crs, corners[0], max(finest, np.ptp(corners, axis=0).max() / 2**26))

    def placement(self, scene: Scene) -> Placement:
        return lambda points: self._from_ground(points_to_ground(points, scene, self.crs))

    def outlines(self, zones: Sequence[Area]) -> list[list[list[float]]]:
        """Each zone's rings, as x, y, x, y and so on. One that has no place here has none."""
        polygons = np.array([self._zone(zone) for zone in zones], object)
        for tolerance in 0.25 * 2.0 ** np.arange(16):
            polygons = shapely.simplify(polygons, tolerance, preserve_topology=False)
            if shapely.get_num_coordinates(polygons).sum() <= _MOST_CORNERS:
                break
        return [
            [
                shapely.get_coordinates(ring).round(1).ravel().tolist()
                for ring in shapely.get_rings(shapely.get_parts(polygon))
            ]
            for polygon in polygons
        ]

    def _zone(self, zone: Area) -> shapely.Geometry:
        try:
            polygons = shapely.transform(zone.lonlat, lambda xy: reproject(xy, LONLAT, self.crs))
        except ValueError:
            return shapely.Polygon()
        if not np.isfinite(shapely.get_coordinates(polygons)).all():
            return shapely.Polygon()
        return shapely.transform(polygons, self._from_ground)

    def _from_ground(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) / [self.metres, -self.metres]


def contact_sheet(scenes: Sequence[Scene]) -> list[Placement]:
    """For pictures that are no maps: in rows, each as large as fits into its cell."""
    sizes = np.array([(scene.width, scene.height) for scene in scenes], float)
    shape = np.median(sizes / sizes.max(axis=1, keepdims=True), axis=0)
    cell = shape * sizes.max()
    step = cell + np.array([0.05, 0.12]) * cell.max()  # with room for a caption
    columns = math.ceil(math.sqrt(1.2 * len(scenes) * step[1] / step[0]))
    placements: list[Placement] = []
    for number, size in enumerate(sizes):
        row, column = divmod(number, columns)
        placements.append(partial(_scaled, factor=(cell / size).min(), shift=step * [column, row]))
    return placements


def _scaled(points: np.ndarray, factor: float, shift: np.ndarray) -> np.ndarray:
    return points * factor + shift
