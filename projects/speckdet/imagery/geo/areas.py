"""Areas of interest: the ground that is labelled, scored or searched."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.footprints import (
    footprint,
    in_lonlat,
    outline,
    polygons_of,
    shows_some_of,
    to_pixels,
)
from speckdet.imagery.geo.ground_shapes import GroundShapes
from speckdet.imagery.scene import Scene
from speckdet.structures.shapes import Shapes


class Area(NamedTuple):
    """One feature."""

    name: str
    shapes: GroundShapes

    def on(self, scene: Scene, margin: bool = False) -> shapely.Geometry:
        """In its pixels. With `margin`, it reaches a little beyond a scene that it touches."""
        crs = self.shapes.crs
        parts = []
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

    @property
    def lonlat(self) -> shapely.Geometry:
        whole = shapely.union_all(shapely.make_valid(self.shapes.polygons))
        return in_lonlat(whole, self.shapes.crs)


def area_on(areas: Sequence[Area], scene: Scene) -> shapely.Geometry:
    """All of them together."""
    if not scene.ground:
        raise SpeckDetError(
            f"{scene.name} is not georeferenced, so an area of interest has no place on it. Crop "
            "the image instead."
        )
    return polygons_of(shapely.union_all([areas[row].on(scene) for row in _near(areas, scene)]))


def rows_in_areas(
    shapes: Shapes, scene: Scene, areas: Sequence[Area], ground: shapely.Geometry | None = None
) -> dict[int, np.ndarray]:
    """By the row of each area that has some of a scene's `ground`: the shapes centred in it.

    One on the very border between two areas goes to the first.
    """
    if not (areas and scene.ground):
        return {}
    ground = outline(scene) if ground is None else ground
    outlines = {row: areas[row].on(scene, margin=True) for row in _near(areas, scene)}
    tree = shapely.STRtree(shapely.points(shapes.centres))
    inside = {row: tree.query(polygon, "contains") for row, polygon in outlines.items()}
    placed = np.zeros(len(shapes), bool)
    for rows in inside.values():
        placed[rows] = True
    found = {}
    for row, polygon in outlines.items():
        touching = tree.query(polygon, "intersects")
        rows = np.union1d(inside[row], touching[~placed[touching]])
        placed[rows] = True
        if len(rows) or shows_some_of(ground, polygon):
            found[row] = rows
    return found


def _near(areas: Sequence[Area], scene: Scene) -> list[int]:
    systems = {id(area.shapes.crs): area.shapes.crs for area in areas}
    near = {key: shapely.get_parts(footprint(scene, crs, margin=1)) for key, crs in systems.items()}
    return [
        row
        for row, area in enumerate(areas)
        if area.shapes.tree.query(near[id(area.shapes.crs)]).size
    ]
