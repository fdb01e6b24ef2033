"""Taking validation data out of the training images, where a set has none of its own."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from speckdet.data.dataset import Sample, area_of
from speckdet.data.problems import Problems
from speckdet.data.splits.leaks import (
    SLIVER,
    gap_for,
    ground_of,
    identical,
    same_views,
    without_identical,
    without_leaks,
)
from speckdet.data.splits.same_objects import ObjectMatcher
from speckdet.imagery.geo.footprints import LONLAT, between, footprint, moved, outline
from speckdet.structures.groups import groups

SHARE = 0.15
SEED = 0
#: Fine-tuning holds out more once the earlier validation data has under this much of the share.
_ENOUGH = 0.75
#: A set with fewer objects can't spare more than twice the share, and gains little by it.
_FEW_OBJECTS = 300
Links = list[tuple[int, int]]


class TrainAndVal(NamedTuple):
    train: list[Sample]
    val: list[Sample]


def hold_out(samples: list[Sample], keep_groups: bool, share: float = SHARE) -> TrainAndVal:
    """Whole images, in a seeded order of their pixels' digests: names and formats play no part.

    With `keep_groups`, images of the same view or ground stay together. If that leaves no choice,
    as with one large scene, blocks of ground are held out instead. A fixed camera's frames are
    then kept together only where they show the same objects.
    """
    links = identical(samples, samples)
    if not keep_groups:
        return _hold_out_groups(samples, links, share, keep_groups)
    links += _ground_links(samples)
    views = list(same_views(samples, samples))
    split = _hold_out_groups(samples, links + [(a, b) for a, b, _ in views], share, keep_groups)
    if split.val or not views:
        return split
    matcher = ObjectMatcher()
    for a, b, alignment in views:
        if matcher.same_in_copies(samples[a], samples[b], alignment):
            links.append((a, b))
    return _hold_out_groups(samples, links, share, keep_groups)


def hold_out_again(
    samples: list[Sample], earlier: TrainAndVal, find_leaks: bool
) -> TrainAndVal | None:
    """For fine-tuning. What the earlier run held out stays so. If the labels have grown, more is
    added, from what that run never saw. None if that leaves a side with no objects.
    """
    gap = gap_for(samples)
    val = earlier.val
    target = SHARE * _objects(samples)
    if _objects(val) < _ENOUGH * target:
        unseen = _apart_from(samples, [*earlier.train, *earlier.val], gap, find_leaks)
        if _objects(unseen):
            share = min((target - _objects(val)) / _objects(unseen), 0.5)
            val = _joined(samples, [*val, *hold_out(unseen, find_leaks, share).val])
    train = _apart_from(samples, val, gap, find_leaks)
    return TrainAndVal(train, val) if _objects(val) and _objects(train) else None


def _apart_from(
    samples: list[Sample], others: list[Sample], gap: float, find_leaks: bool
) -> list[Sample]:
    """What is left of the samples without `others`, which are some of them or parts of them."""
    taken = defaultdict(list)
    for other in others:
        taken[other.path].append(area_of(other))
    rest = [sample for sample in samples if sample.path not in taken]
    rest = without_identical(rest, others, Problems())
    for sample in samples:
        if sample.path in taken:
            rest += _outside(sample, shapely.union_all(taken[sample.path]), gap)
    return without_leaks(rest, others, Problems()) if find_leaks else rest


def _joined(samples: list[Sample], parts: list[Sample]) -> list[Sample]:
    """The parts of one image as one sample."""
    by_path = defaultdict(list)
    for part in parts:
        by_path[part.path].append(part)
    joined = []
    for sample in samples:
        alike = by_path.pop(sample.path, [])
        if len(alike) > 1:
            alike = [sample.within(shapely.union_all([area_of(part) for part in alike]))]
        joined += alike
    return joined


def _outside(sample: Sample, area: shapely.Geometry, gap: float) -> list[Sample]:
    rest = area_of(sample).difference(area.buffer(gap, join_style="mitre"))
    return [sample.within(rest)] if rest.area > gap**2 else []


def _ground_links(samples: Sequence[Sample]) -> Links:
    """Each map is linked to the first that lies on the same connected stretch of ground."""
    grounds = np.array([_inner_ground(sample) for sample in samples], object)
    stretches = shapely.get_parts(shapely.union_all(grounds))
    parts, owners = shapely.get_parts(grounds, return_index=True)
    rows, places = shapely.STRtree(stretches).query(shapely.point_on_surface(parts), "intersects")
    first_on: dict[int, int] = {}
    return [
        (first_on.setdefault(place, owner), owner)
        for place, owner in zip(places.tolist(), owners[rows].tolist())
    ]


def _inner_ground(sample: Sample) -> shapely.Geometry | None:
    """In longitude and latitude, without the rim by which tiles that only touch would overlap."""
    if not sample.scene.ground:
        return None
    if sample.area is None:
        return shapely.make_valid(footprint(sample.scene, LONLAT, -SLIVER))
    return ground_of([replace(sample, area=sample.area.buffer(-SLIVER))])


def _hold_out_groups(
    samples: list[Sample], links: Links, share: float, keep_groups: bool
) -> TrainAndVal:
    members = defaultdict(list)
    for sample, group in zip(samples, groups(len(samples), np.array(links)).tolist()):
        members[group].append(sample)
    ordered = sorted(members.values(), key=lambda group: min(_rank(s.digest) for s in group))
    occupied = [group for group in ordered if _objects(group)]
    total = _objects(samples)
    most = total / 2 if keep_groups else total  # Most of the objects have to stay for training.
    spare = min(2 * share * total, most) if keep_groups and total < _FEW_OBJECTS else most
    val = []
    if len(occupied) > 1:
        smallest = min(occupied, key=_objects)
        val = _first_share(occupied, share, least=1, most_objects=spare)
        if not val and _objects(smallest) <= most:
            val = list(smallest)
    largest = max(occupied, key=_objects)
    # Beside one large scene, the others may hold too few objects to choose anything by.
    too_few = keep_groups and _objects(val) < share / 3 * total and _objects(largest) > most
    if not val or too_few:
        blocks = _blocks(samples, largest, share)
        if blocks.val or not val:
            return blocks
    # Images with and without objects are drawn apart, so that both sides get some objects.
    empty = [group for group in ordered if not _objects(group)]
    val += _first_share(empty, share, least=0, most_objects=0)
    chosen = {id(sample) for sample in val}
    return TrainAndVal(
        [sample for sample in samples if id(sample) not in chosen],
        [sample for sample in samples if id(sample) in chosen],
    )


def _rank(name: object) -> bytes:
    return hashlib.sha256(f"{SEED}{name}".encode()).digest()


def _objects(samples: Sequence[Sample]) -> int:
    return sum(len(sample.labels.objects) for sample in samples)


def _first_share(
    ordered: list[list[Sample]], share: float, least: int, most_objects: float
) -> list[Sample]:
    """The first groups that make up the share without far exceeding it."""
    sizes = [len({sample.digest for sample in group}) for group in ordered]
    target = max(least, round(share * sum(sizes)))
    taken = 0
    chosen = []
    for group, size in zip(ordered, sizes):
        if taken < target and taken + size <= 2 * target and _objects(group) <= most_objects:
            chosen += group
            taken += size
            most_objects -= _objects(group)
    return chosen


def _blocks(samples: list[Sample], group: list[Sample], share: float) -> TrainAndVal:
    """Squares of the ground that `group` shows, with a gap around them that neither side has."""
    nothing = TrainAndVal(samples, [])
    frame = max(group, key=lambda sample: len(sample.labels)).scene
    gap = gap_for(group)
    if len({sample.digest for sample in group}) > 1 and not all(s.scene.ground for s in group):
        return nothing  # Frames of a video have no common ground to cut.
    maps = [sample for sample in group if sample.scene.ground and frame.ground]
    points = np.vstack(
        [between(s.labels.objects.centres, s.scene, frame) for s in maps]
        or [group[0].labels.objects.centres]
    )
    if len(points) < 4:
        return nothing
    squares = _squares(points, gap, share)
    members = {id(sample) for sample in group}
    train = []
    val = []
    for sample in samples:
        if id(sample) not in members:
            train.append(sample)
            continue
        area = moved(squares, frame, sample.scene) if maps else squares
        inside = area.intersection(area_of(sample)).intersection(outline(sample.scene)).buffer(0)
        train += _outside(sample, area, gap)
        if inside.area > gap**2:
            val.append(sample.within(inside))
    return TrainAndVal(train, val) if _objects(val) and _objects(train) else nothing


def _squares(points: np.ndarray, gap: float, share: float) -> shapely.Geometry:
    """Cells of a grid, in a seeded order, that hold a share of the points but at most a third."""
    side = max(3 * gap, np.sqrt(np.prod(np.ptp(points, axis=0) + gap) / 25))
    origin = points.min(axis=0) - gap / 2
    cells, counts = np.unique((points - origin) // side, axis=0, return_counts=True)
    squares = []
    taken = 0
    for row in sorted(range(len(cells)), key=lambda row: _rank(cells[row].tolist())):
        if taken < share * len(points) and taken + counts[row] <= len(points) / 3:
            corner = origin + cells[row] * side
            squares.append(shapely.box(*corner.round(), *(corner + side).round()))
            taken += counts[row]
    return shapely.union_all(squares)
