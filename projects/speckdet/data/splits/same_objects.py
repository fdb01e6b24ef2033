"""Whether two images show the same objects in the same places.

The labels say where the objects are. The pixels say whether they are the same ones, since other
cars park in the same bays. An object's *look* is its box and the ground around it, in a few grey
values.
"""

import cv2
import numpy as np
import shapely

from speckdet.data.dataset import Sample, area_of
from speckdet.data.splits.crops import Overlap, same_pixels
from speckdet.data.splits.near_copies import SIDE, Alignment, turns
from speckdet.imagery.geo.footprints import between, moved
from speckdet.imagery.scene import Scene
from speckdet.structures.neighbours import points_in_boxes
from speckdet.structures.shapes import Shapes

#: From this share of their objects on, two images show the same ones.
_LEAST_SHARE = 0.5
#: In px: how far off two maps of one place may be.
_MAP_SLACK = 2.0
#: Labels that agree this well on two maps are of things that stay, such as trees, whatever the
#: season has made of their looks.
_STATIC_SHARE = 0.9
#: Fewer objects than this meet by chance in a long series of dates, unless they meet exactly.
_BEYOND_CHANCE = 3
#: In px.
_EXACTLY = 0.75
#: How much two looks may differ, from 0 to 2: for one object, and for one exposure of it.
_SAME_OBJECT, _SAME_PIXELS = 0.25, 0.02
_LOOK_SIDE = 4


def may_share_objects(
    sample: Sample, points: np.ndarray, owners: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """For many maps at once, whether their labels make `same_on_ground` worth asking.

    Args:
        points, owners: (N, 2) their objects in the sample's pixels, and the map of each.
        totals: How many of them each map has.
    """
    partners = _partners(sample, points, _MAP_SLACK)
    paired = partners >= 0
    offsets = points[paired] - sample.labels.objects.centres[partners[paired]]
    is_exact = np.linalg.norm(offsets, axis=1) < _EXACTLY
    pairs = np.bincount(owners[paired], minlength=len(totals))
    exact = np.bincount(owners[paired][is_exact], minlength=len(totals))
    # With no other objects in the sample, a third of the map's are half of the two's mean.
    return (3 * pairs >= totals) & ((pairs >= _BEYOND_CHANCE) | (exact > 0))


class ObjectMatcher:
    """Compares pairs of images. It reads an image once, and only if the labels agree."""

    def __init__(self) -> None:
        self._known_looks: dict[int, np.ndarray] = {}

    def same_in_copies(self, first: Sample, second: Sample, alignment: Alignment) -> bool:
        """For two images whose thumbnails match."""
        first_size = np.array([first.scene.width, first.scene.height])
        second_size = np.array([second.scene.width, second.scene.height])

        def to_first(points: np.ndarray) -> np.ndarray:
            return alignment.to_first(points / second_size) * first_size

        points = to_first(second.labels.objects.centres)
        view = shapely.transform(area_of(second), to_first)
        rows, other_rows, count = _pairs(first, points, view, first_size.max() / SIDE)
        return self._look_alike(first, second, rows, other_rows, count, alignment.turn)

    def same_in_crops(self, first: Sample, second: Sample, overlap: Overlap) -> bool:
        """For two plain images whose labels suggest that they overlap."""
        points = overlap.to_first(second.labels.objects.centres)
        view = shapely.transform(area_of(second), overlap.to_first)
        rows, _, count = _pairs(first, points, view, _MAP_SLACK)
        labels_agree = len(rows) >= max(_BEYOND_CHANCE, _LEAST_SHARE * count)
        if not (labels_agree and same_pixels(first, second, overlap)):
            return False
        # Both looks are of the first's boxes, since points have no size of their own.
        boxes = _objects(first)[rows]
        corners = overlap.to_second(boxes.corners.reshape(-1, 2))
        other_boxes = Shapes.from_outlines(corners.reshape(-1, 8).tolist())
        looks = turns(_looks(first.scene, boxes))[overlap.turn]
        differences = _differences(looks, _looks(second.scene, other_boxes))
        return bool((differences < _SAME_OBJECT).sum() >= _LEAST_SHARE * count)

    def same_on_ground(self, first: Sample, second: Sample) -> bool:
        """For two maps that overlap."""
        points = between(second.labels.objects.centres, second.scene, first.scene)
        view = moved(area_of(second), second.scene, first.scene)
        rows, other_rows, count = _pairs(first, points, view, _MAP_SLACK)
        if len(rows) >= max(_BEYOND_CHANCE, _STATIC_SHARE * count):
            return True
        return self._look_alike(first, second, rows, other_rows, count)

    def same_pixels_on_ground(self, first: Sample, second: Sample) -> bool:
        """Whether the first map shows the second's objects, even if it has no labels for them."""
        corners = between(_objects(second).corners.reshape(-1, 2), second.scene, first.scene)
        boxes = Shapes.from_outlines(corners.reshape(-1, 8).tolist())
        shown = shapely.intersects_xy(area_of(first), *boxes.centres.T)
        if not shown.any():
            return False
        differences = _differences(_looks(first.scene, boxes[shown]), self._looks(second)[shown])
        return bool((differences < _SAME_PIXELS).mean() >= _LEAST_SHARE)

    def _look_alike(
        self,
        first: Sample,
        second: Sample,
        rows: np.ndarray,
        other_rows: np.ndarray,
        count: float,
        turn: int = 0,
    ) -> bool:
        if not len(rows) or len(rows) < _LEAST_SHARE * count:
            return False
        looks = turns(self._looks(first)[rows])[turn]
        differences = _differences(looks, self._looks(second)[other_rows])
        return bool((differences < _SAME_OBJECT).sum() >= _LEAST_SHARE * count)

    def _looks(self, sample: Sample) -> np.ndarray:
        if id(sample) not in self._known_looks:
            self._known_looks[id(sample)] = _looks(sample.scene, _objects(sample))
        return self._known_looks[id(sample)]


def _objects(sample: Sample) -> Shapes:
    """Points get a size. On a plain image it follows the image's, which a copy may have changed."""
    scene = sample.scene
    side = sample.match_distance if scene.ground else max(scene.width, scene.height) / 32
    return sample.labels.objects.sized(side)


def _partners(sample: Sample, points: np.ndarray, slack: float) -> np.ndarray:
    """For each of (N, 2) points in its pixels, the row of its object that lies there, or -1."""
    objects = _objects(sample)
    # By the longer side, since an image's edge may have cut the other short.
    reach = np.maximum(objects.sides.max(axis=1, keepdims=True) / 2, slack)
    places = np.hstack([objects.centres - reach, objects.centres + reach])
    rows, found = points_in_boxes(
        points, np.zeros(len(points), int), places, np.zeros(len(places), int)
    )
    distances = np.linalg.norm(points[found] - objects.centres[rows], axis=1)
    nearest_first = np.argsort(distances)
    found, first = np.unique(found[nearest_first], return_index=True)
    result = np.full(len(points), -1)
    result[found] = rows[nearest_first][first]
    return result


def _pairs(
    sample: Sample, points: np.ndarray, view: shapely.Geometry, slack: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Another image has objects at `points`, and shows `view`, both in this sample's pixels.

    Returns the rows in each of the objects that lie in one place, and how many objects the two
    have on the ground that they share, on average.
    """
    shown = shapely.intersects_xy(area_of(sample), *points.T)
    partner = np.where(shown, _partners(sample, points, slack), -1)
    other_rows = np.flatnonzero(partner >= 0)
    rows, first = np.unique(partner[other_rows], return_index=True)
    count = (shown.sum() + len(sample.labels.objects.centred_in(view))) / 2
    return rows, other_rows[first], count


def _looks(scene: Scene, objects: Shapes) -> np.ndarray:
    """(N, 4, 4) mean grey values of each box at twice its size. NaN lies outside the image."""
    steps = np.linspace(-1, 1, _LOOK_SIDE + 1)
    edges = objects.centres[..., None] + np.maximum(objects.sides, 2)[..., None] * steps
    xs = edges[:, 0].clip(0, scene.width)
    ys = edges[:, 1].clip(0, scene.height)
    sums = np.zeros((len(objects), _LOOK_SIDE, _LOOK_SIDE))
    with scene:
        for window in scene.windows():
            rows = (ys - window.y).clip(0, window.height)
            if np.diff(rows).any():
                pixels = scene.read(window).pixels[..., :3]
                grey = pixels.astype(np.float32) @ np.ones(pixels.shape[2], np.float32)
                sums += _cell_sums(np.nan_to_num(grey, posinf=0, neginf=0), xs, rows)
    areas = np.diff(ys)[:, :, None] * np.diff(xs)[:, None, :]
    return sums / np.where(areas > 0.25, areas, np.nan)


def _cell_sums(grey: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """For N grids with these (N, edges) edges, which may cut through pixels."""
    table = cv2.integral(grey, sdepth=cv2.CV_64F)
    left = np.minimum(xs.astype(int), grey.shape[1] - 1)[:, None, :]
    top = np.minimum(ys.astype(int), grey.shape[0] - 1)[:, :, None]
    across = xs[:, None, :] - left
    down = ys[:, :, None] - top
    upper = (1 - across) * table[top, left] + across * table[top, left + 1]
    lower = (1 - across) * table[top + 1, left] + across * table[top + 1, left + 1]
    return np.diff(np.diff((1 - down) * upper + down * lower, axis=1), axis=2)


def _differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N,) between two images' looks, whatever each image's brightness and contrast."""
    known = ~np.isnan(first + second)

    def contrasts(looks: np.ndarray) -> np.ndarray:
        looks = np.where(known, looks, 0)
        cells = np.maximum(known.sum(axis=(1, 2), keepdims=True), 1)
        looks = np.where(known, looks - looks.sum(axis=(1, 2), keepdims=True) / cells, 0)
        return looks / max(np.median(np.linalg.norm(looks, axis=(1, 2))), 1e-9)

    a = contrasts(first)
    b = contrasts(second)
    return ((a - b) ** 2).sum(axis=(1, 2)) / np.maximum((a**2 + b**2).sum(axis=(1, 2)), 1e-9)
