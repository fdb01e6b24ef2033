"""Where in a scene there is data."""

import math
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import shapely
import shapely.affinity
from rasterio import Affine

from speckdet.imagery.geo.footprints import outline, polygons_of, shows_some_of
from speckdet.imagery.scene import Scene, Window
from speckdet.imagery.view import View

#: In px. Smaller specks of nodata hide no object, and would make an outline endless.
_SPECK_AREA = 32
_BLOCK = 1024
#: A mask with more patches and holes than this is speckled, and is traced in larger cells.
_MOST_RINGS = 200


class Coverage(NamedTuple):
    view: View
    #: In the scene's pixels. Outside of `view.area` nothing is read, and all is taken for data.
    data: shapely.Geometry

    @property
    def searched(self) -> shapely.Geometry:
        """Its data inside the area of interest."""
        area = self.view.area
        return self.data if area is None else polygons_of(self.data.intersection(area))


class CoverageBuilder:
    """Gathers a scene's coverage from windows that are read anyway, in any thread."""

    def __init__(self, view: View):
        self._view = view
        self._polygons: list[shapely.Geometry] = []

    def add(self, window: Window, valid: np.ndarray | None) -> None:
        """`valid` may have any resolution. A window that is all nodata needn't be added."""
        if valid is None:
            self._polygons.append(shapely.box(*window.bounds))
            return
        rows, columns = valid.shape
        place = Affine(window.width / columns, 0, window.x, 0, window.height / rows, window.y)
        self._polygons.append(mask_outline(valid, place, _SPECK_AREA))

    def coverage(self) -> Coverage:
        view = self._view
        # Only what was read is simplified. A smoother edge of the rest would reach into the area.
        read = polygons_of(shapely.union_all(self._polygons).simplify(0.9))
        if view.area is None:
            return Coverage(view, read)
        unread = outline(view.scene).difference(view.area)
        data = unread.union(read) if shows_some_of(read, view.area) else unread
        return Coverage(view, polygons_of(data))


def read_coverage(view: View) -> Coverage:
    builder = CoverageBuilder(view)
    with view.scene as scene:
        for window in windows_over(
            outline(scene) if view.area is None else view.area, scene, _BLOCK
        ):
            builder.add(window, view.read_ground(window).valid)
    return builder.coverage()


def windows_over(area: shapely.Geometry, scene: Scene, side: int) -> list[Window]:
    """Those of a grid over an area that touch it, row by row, and none over `side` px."""
    if not area.area:
        return []
    left, top, right, bottom = np.clip(area.bounds, 0, [scene.width, scene.height] * 2)

    def spans(start: float, end: float) -> list[tuple[int, int]]:
        first, last = math.floor(start), math.ceil(end)
        edges = np.linspace(first, last, math.ceil((last - first) / side) + 1)
        return list(pairwise(edges.astype(int).tolist()))

    windows = [
        Window(x0, y0, x1 - x0, y1 - y0)
        for y0, y1 in spans(top, bottom)
        for x0, x1 in spans(left, right)
    ]
    shapely.prepare(area)
    return [window for window in windows if area.intersects(shapely.box(*window.bounds))]


def mask_outline(mask: np.ndarray, place: Affine, least_area: int = 0) -> shapely.Geometry:
    """Of the cells that are True, to within a cell, without patches and holes under `least_area`.

    `place` takes columns and rows to x and y. GDAL's exact outline would take half as long as the
    network does for the same tile.
    """
    # OpenCV traces through the elements of an array, so give it one of the cells' corners.
    corners = cv2.dilate(np.pad(mask, (0, 1)).astype(np.uint8), np.ones((2, 2), np.uint8))
    rings, nesting = cv2.findContours(corners, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if len(rings) > _MOST_RINGS:
        height, width = mask.shape
        size = math.ceil(width / 2), math.ceil(height / 2)
        coarse = cv2.resize(mask * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0
        place = Affine(*np.multiply(place[:6], [width / size[0], height / size[1], 1] * 2))
        return mask_outline(coarse, place, least_area // 4)
    shells = {}
    holes = defaultdict(list)
    for number, ring in enumerate(rings):
        if cv2.contourArea(ring) <= least_area:
            continue
        # Each by itself, since a hole may run along its shell.
        polygon = polygons_of(shapely.Polygon(ring[:, 0]))
        if (parent := nesting[0, number, 3]) < 0:
            shells[number] = polygon
        else:
            holes[parent].append(polygon)
    patches = [shell.difference(shapely.union_all(holes[key])) for key, shell in shells.items()]
    whole = polygons_of(shapely.union_all(patches))
    return shapely.affinity.affine_transform(whole, place.to_shapely())
