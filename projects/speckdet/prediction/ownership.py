"""Which of a visit's overlapping inputs each piece of ground is counted from."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import rasterio.features
import shapely
from rasterio import Affine

from speckdet.imagery.geo.coverage import Coverage, mask_outline
from speckdet.imagery.geo.footprints import between, moved, neighbours_of_each, polygons_of
from speckdet.imagery.scene import Scene
from speckdet.structures.detections import Detections

#: A seam is drawn on a grid of about so many cells.
_CELLS = 2**15
#: An object is sure if its score has gone this share of the way from its threshold to 1.
_SURE = 0.15
#: In the model's px. A longer piece of ground is also judged by halves, for a cloud on a part.
_LONGEST_PIECE = 512


def owned_ground(
    inputs: Sequence[Coverage], found: Sequence[Detections] = (), thresholds: Sequence[float] = ()
) -> list[shapely.Geometry]:
    """Each input's share of the ground with data, in its own pixels. No two shares overlap.

    A place goes to the input in which it lies furthest from an edge. Given what each input has
    `found`, one that misses most of another's sure objects there, as under cloud, gives it up.
    """
    scenes = [coverage.view.scene for coverage in inputs]
    owned: list[shapely.Geometry] = []
    for row, others in enumerate(neighbours_of_each(scenes)):
        scene = scenes[row]
        ground = inputs[row].data
        ours = _centres(found[row], scene, scene, thresholds) if found else None
        # Earlier inputs have taken theirs, and the last to show a place takes what they all left.
        for other in others:
            if other < row:
                lost = moved(owned[other], scenes[other], scene)
            else:
                lost = _shown_better(inputs[other], inputs[row])
                if ours is not None:
                    theirs = _centres(found[other], scenes[other], scene, thresholds)
                    lost = _after_cloud(lost, inputs[row], inputs[other], ours, theirs)
            ground = polygons_of(ground.difference(polygons_of(lost), grid_size=0.01))
            if ground.is_empty:
                break
        owned.append(ground)
    return owned


def _shown_better(other: Coverage, coverage: Coverage) -> shapely.Geometry:
    """In our pixels: the shared ground that lies further from the other's edge than from ours.

    Only those edges count that the other input goes on beyond, so a common border ties nothing.
    """
    other_data = moved(other.data, other.view.scene, coverage.view.scene)
    shared = polygons_of(coverage.data.intersection(other_data))
    if shared.is_empty:
        return shared
    left, top, right, bottom = shared.bounds
    cell = max(1, math.sqrt((right - left) * (bottom - top) / _CELLS))
    place = Affine(cell, 0, left - 2 * cell, 0, cell, top - 2 * cell)
    shape = (math.ceil((bottom - top) / cell) + 4, math.ceil((right - left) / cell) + 4)
    ours, theirs = (
        rasterio.features.geometry_mask([data], shape, place, invert=True)
        for data in (coverage.data, other_data)
    )
    if (ours == theirs).all():
        is_finer = _metres(other.view.scene) < 0.99 * _metres(coverage.view.scene)
        return shared if is_finer else shapely.Polygon()
    deeper = _distance_to(ours & ~theirs) > _distance_to(theirs & ~ours)
    return polygons_of(mask_outline(deeper, place).simplify(0.9 * cell).intersection(shared))


def _metres(scene: Scene) -> float:
    return max(scene.resolution or [0])


def _distance_to(mask: np.ndarray) -> np.ndarray:
    if not mask.any():
        return np.full(mask.shape, np.inf)
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _centres(
    found: Detections, source: Scene, target: Scene, thresholds: Sequence[float]
) -> Detections:
    """The objects as points in the target's pixels, with whether each is `sure`."""
    found = found.above(thresholds)
    least = np.asarray(thresholds)[found.classes]
    centres = found.centres if source is target else between(found.centres, source, target)
    sure = found.scores >= least + _SURE * (1 - least)
    return Detections(centres, found.scores, found.classes, sure=sure)


def _after_cloud(
    lost: shapely.Geometry,
    coverage: Coverage,
    other: Coverage,
    ours: Detections,
    theirs: Detections,
) -> shapely.Geometry:
    """The ground that is `lost` to the other, once each has given up where it sees too little."""
    longest = _LONGEST_PIECE / min(1, *coverage.view.zoom)
    other_data = moved(other.data, other.view.scene, coverage.view.scene)
    kept = polygons_of(polygons_of(coverage.data.intersection(other_data)).difference(lost))
    given = shapely.union_all(_hidden(kept, ours, theirs, longest))
    taken = shapely.union_all(_hidden(lost, theirs, ours, longest))
    return polygons_of(lost.difference(taken)).union(given)


def _hidden(
    piece: shapely.Geometry, owners: Detections, others: Detections, longest: float
) -> list[shapely.Geometry]:
    """The parts of a piece in which its owner finds clearly under half of the other's sure ones."""
    sure = others[others.fields["sure"]].centred_in(piece)
    # Half, less what chance would explain. It is over 0 from three objects on.
    too_few = (len(sure) - math.sqrt(2 * len(sure))) / 2
    if too_few <= 0:
        return []
    # Two inputs may place an object on either side of the piece's edge.
    owners = owners.centred_in(piece.buffer(2))
    if len(owners) < too_few:
        return [piece]
    left, top, right, bottom = piece.bounds
    if max(right - left, bottom - top) <= longest:
        return []
    if right - left > bottom - top:
        half = shapely.box(left, top, (left + right) / 2, bottom)
    else:
        half = shapely.box(left, top, right, (top + bottom) / 2)
    halves = [polygons_of(piece.intersection(half)), polygons_of(piece.difference(half))]
    return [part for each in halves for part in _hidden(each, owners, sure, longest)]
