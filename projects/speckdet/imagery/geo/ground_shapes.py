"""Polygons or points on the ground, and where they fall in a scene."""

from typing import NamedTuple, Self

import numpy as np
import shapely
from rasterio.crs import CRS

from speckdet.imagery.geo.footprints import footprint, to_pixels
from speckdet.imagery.scene import Scene


class GroundShapes(NamedTuple):
    crs: CRS
    polygons: np.ndarray
    #: For each polygon, the row of the geometry that it is a part of.
    owners: np.ndarray
    tree: shapely.STRtree

    @classmethod
    def of(cls, geometries: np.ndarray, crs: CRS) -> Self:
        """QGIS saves each polygon as a multipolygon. One with several parts is several polygons,
        unless it was only cut at 180°.
        """
        geometries = geometries.copy()
        west, _, east, _ = shapely.bounds(geometries).T
        for row in np.flatnonzero(east - west > 350) if crs.is_geographic else ():
            whole = shapely.transform(geometries[row], lambda xy: xy + (xy[:, :1] < 0) * [360, 0])
            if whole.area:  # Else it is the whole globe.
                geometries[row] = shapely.union_all(shapely.make_valid(shapely.get_parts(whole)))
        polygons, owners = shapely.get_parts(geometries, return_index=True)
        return cls(crs, polygons, owners, shapely.STRtree(polygons))

    def on(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the polygons near a scene, and those polygons in its pixels."""
        near = shapely.get_parts(footprint(scene, self.crs, margin=1))
        rows = np.unique(self.tree.query(near)[1])
        return rows, to_pixels(self.polygons[rows], self.crs, scene)

    @property
    def extent(self) -> shapely.Geometry:
        return shapely.multipoints(shapely.total_bounds(self.polygons).reshape(2, 2)).envelope
