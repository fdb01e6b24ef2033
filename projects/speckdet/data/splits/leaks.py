"""Keeping what is validated or tested on out of training.

A training image is a leak if it has a scored image's pixels, or shows its objects in the same
places. The same background with other objects is none. Names and dates play no part.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import shapely

from speckdet.data.dataset import Sample, area_of
from speckdet.data.problems import Problems
from speckdet.data.splits.crops import likely_overlaps
from speckdet.data.splits.near_copies import Alignment, near_copies
from speckdet.data.splits.same_objects import ObjectMatcher, may_share_objects
from speckdet.imagery.geo.footprints import (
    LONLAT,
    footprint,
    moved,
    points_to_ground,
    points_to_pixels,
    to_pixels,
)

#: In px. Tiles that only touch overlap by about this much, once they are reprojected.
SLIVER = 1.0
#: In px: the length of an object that is labelled by a point.
_POINT_SIDE = 24
#: Once a scored map's pixels have differed from so many others of its ground, those are taken for
#: other dates, and only labels are compared. Else each date would be read for every other.
_MOST_PIXEL_TRIES = 4


def gap_for(samples: Sequence[Sample]) -> float:
    """In px: with this much between two parts of the ground, nearly no object shows in both."""
    lengths = np.concatenate(
        [np.zeros(0), *(s.labels.objects.sized(_POINT_SIDE).sides.max(axis=1) for s in samples)]
    )
    return float(np.percentile(lengths, 98)) if len(lengths) else 0.0


def identical(first: Sequence[Sample], second: Sequence[Sample]) -> list[tuple[int, int]]:
    """Each row of the first that has the very pixels of one of the second, with that one's row."""
    rows = {sample.digest: row for row, sample in reversed(list(enumerate(second)))}
    return [(row, rows[sample.digest]) for row, sample in enumerate(first) if sample.digest in rows]


def without_identical(
    train: Sequence[Sample], scored: Sequence[Sample], problems: Problems
) -> list[Sample]:
    twins = dict(identical(train, scored))
    for a, b in twins.items():
        _report(problems, train[a], f"left out of training: {scored[b].path} is the same image.")
    return [sample for row, sample in enumerate(train) if row not in twins]


def same_views(
    first: Sequence[Sample], second: Sequence[Sample]
) -> Iterator[tuple[int, int, Alignment]]:
    """Rows in each whose thumbnails match. Two maps go by their footprints instead."""
    if all(sample.scene.ground for sample in (*first, *second)):
        return
    thumbnails = [sample.thumbnail for sample in first]
    others = thumbnails if second is first else [sample.thumbnail for sample in second]
    for a, b, alignment in near_copies(thumbnails, others):
        if not (first[a].scene.ground and second[b].scene.ground):
            yield a, b, alignment


def without_leaks(
    train: Sequence[Sample], scored: Sequence[Sample], problems: Problems
) -> list[Sample]:
    """A near copy is left out whole. A map or a crop loses only the ground that leaks."""
    matcher = ObjectMatcher()
    kept = dict(enumerate(train))
    for a, b, alignment in same_views(train, scored):
        if a in kept and matcher.same_in_copies(train[a], scored[b], alignment):
            del kept[a]
            message = f"left out of training: it is a near copy of {scored[b].path}."
            _report(problems, train[a], message)
    gap = gap_for(train)
    maps = _ScoredMaps(scored, matcher, gap)
    overlaps = defaultdict(list)
    for a, b, overlap in likely_overlaps(train, scored):
        overlaps[a].append((scored[b], overlap))
    for row, sample in list(kept.items()):
        rest, sources = maps.cut_from(sample)
        for other, overlap in overlaps[row]:
            if not rest.is_empty and matcher.same_in_crops(sample, other, overlap):
                sources.append(other)
                rest = _without(rest, shapely.transform(area_of(other), overlap.to_first), gap)
        if not sources:
            continue
        others = f" and {len(sources) - 1} more" if len(sources) > 1 else ""
        cause = f"the same objects are scored in {sources[0].path}{others}."
        if rest.is_empty:
            del kept[row]
            _report(problems, sample, f"left out of training: {cause}")
        else:
            kept[row] = sample.within(rest)
            _report(problems, sample, f"a part is left out of training: {cause}")
    return list(kept.values())


def _without(area: shapely.Geometry, scored: shapely.Geometry, gap: float) -> shapely.Geometry:
    """Empty, if only slivers are left."""
    rest = area.difference(scored.buffer(gap, join_style="mitre"))
    return shapely.Polygon() if rest.buffer(-max(gap / 2, SLIVER)).is_empty else rest


def _report(problems: Problems, sample: Sample, message: str) -> None:
    problems.report("leak", sample.path, message, split="train", severity="repaired")


class _ScoredMaps:
    """The objects of all scored maps in one index, so that no step goes through pairs of images."""

    def __init__(self, samples: Sequence[Sample], matcher: ObjectMatcher, gap: float):
        self._maps = [sample for sample in samples if _is_on_earth(sample)]
        self._matcher = matcher
        self._gap = gap
        self._pixel_tries = np.zeros(len(self._maps), int)
        places = [np.zeros((0, 2))]
        degrees = [np.zeros((0, 2))]
        crs_names = []
        for sample in self._maps:
            assert sample.scene.ground is not None
            centres = sample.labels.objects.centres
            places.append(sample.scene.ground.to_map(centres))
            degrees.append(points_to_ground(centres, sample.scene, LONLAT))
            crs_names.append(sample.scene.ground.crs.wkt)
        self._places = np.vstack(places)  # each in its own map's CRS
        self._tree = shapely.STRtree(shapely.points(np.vstack(degrees)))
        self._owners = np.repeat(np.arange(len(self._maps)), [len(xy) for xy in places[1:]])
        # For each map, the first one that has its CRS.
        _, firsts, kinds = np.unique(crs_names, return_index=True, return_inverse=True)
        self._first_in_crs = firsts[kinds]

    def cut_from(self, sample: Sample) -> tuple[shapely.Geometry, list[Sample]]:
        """What is left of a training image's ground, and the scored maps that took the rest."""
        rest = area_of(sample)
        sources: list[Sample] = []
        if not (self._maps and sample.scene.ground):
            return rest, sources
        points, owners = self._objects_on(sample)
        totals = np.bincount(owners, minlength=len(self._maps))
        labels_agree = may_share_objects(sample, points, owners, totals)
        is_open = (totals > 0) & (labels_agree | (self._pixel_tries < _MOST_PIXEL_TRIES))
        for row in np.flatnonzero(is_open).tolist():
            if not (is_open[row] and self._leaks(sample, row, labels_agree[row])):
                continue
            sources.append(self._maps[row])
            ground = moved(area_of(self._maps[row]), self._maps[row].scene, sample.scene)
            rest = _without(rest, ground, self._gap)
            if rest.is_empty:
                break
            remaining = owners[shapely.intersects_xy(rest, *points.T)]
            is_open &= np.bincount(remaining, minlength=len(self._maps)) > 0
        return rest, sources

    def _objects_on(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The scored objects on its ground: (N, 2) in its pixels, and the row of each one's map."""
        rows = self._tree.query(shapely.get_parts(footprint(sample.scene, LONLAT)))[1]
        owners = self._owners[rows]
        points = self._places[rows]
        for first in np.unique(self._first_in_crs[owners]):
            ground = self._maps[first].scene.ground
            assert ground is not None
            chosen = self._first_in_crs[owners] == first
            points[chosen] = points_to_pixels(points[chosen], ground.crs, sample.scene)
        inside = shapely.intersects_xy(area_of(sample), *points.T)
        return points[inside], owners[inside]

    def _leaks(self, sample: Sample, row: int, labels_agree: bool) -> bool:
        if labels_agree and self._matcher.same_on_ground(sample, self._maps[row]):
            return True
        if self._pixel_tries[row] >= _MOST_PIXEL_TRIES:
            return False
        is_leak = self._matcher.same_pixels_on_ground(sample, self._maps[row])
        if not is_leak:
            self._pixel_tries[row] += 1
        return is_leak


def _is_on_earth(sample: Sample) -> bool:
    return bool(sample.scene.ground) and not footprint(sample.scene, LONLAT).is_empty


def ground_of(samples: Sequence[Sample]) -> shapely.Geometry:
    """Of those that are maps, in longitude and latitude."""
    grounds = [
        shapely.transform(
            area_of(sample), partial(points_to_ground, scene=sample.scene, crs=LONLAT)
        )
        for sample in samples
        if _is_on_earth(sample)
    ]
    return shapely.union_all(shapely.make_valid(np.array(grounds, object)))


def ground_in(sample: Sample, ground: shapely.Geometry | None) -> shapely.Geometry:
    """In its pixels, the part of it that lies on `ground`."""
    if not ground or not (covered := ground_of([sample])):
        return shapely.Polygon()
    shared = shapely.clip_by_rect(ground, *covered.bounds).buffer(0)
    area = to_pixels(shared, LONLAT, sample.scene).buffer(0).intersection(area_of(sample))
    return shapely.Polygon() if area.buffer(-SLIVER).is_empty else area
