"""Areas of interest: the ground that is labelled, scored or searched."""

from collections.abc import Sequence
from typing import NamedTuple

import shapely

from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.footprints import footprint, outline, to_pixels
from speckdet.imagery.geo.ground_shapes import GroundShapes
from speckdet.imagery.scene import Scene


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

    def share_under(self, scenes: Sequence[Scene]) -> float:
        ground = shapely.union_all(
            [footprint(scene, self.shapes.crs).buffer(0) for scene in scenes]
        )
        own = shapely.union_all(shapely.make_valid(self.shapes.polygons))
        return own.intersection(ground).area / own.area


def area_on(areas: Sequence[Area], scene: Scene) -> shapely.Geometry:
    """All of them together."""
    if not scene.ground:
        raise SpeckDetError(
            f"{scene.name} is not georeferenced, so an area of interest has no place on it. Crop "
            "the image instead."
        )
    return shapely.union_all([area.on(scene) for area in areas_near(areas, scene)])


def areas_near(areas: Sequence[Area], scene: Scene) -> list[Area]:
    systems = {id(area.shapes.crs): area.shapes.crs for area in areas}
    near = {key: shapely.get_parts(footprint(scene, crs, margin=1)) for key, crs in systems.items()}
    return [area for area in areas if area.shapes.tree.query(near[id(area.shapes.crs)]).size]
