"""Taking validation data out of the training images, where a set has none of its own."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from speckdet.data.dataset import Sample
from speckdet.data.problems import Problems
from speckdet.data.splits.leaks import area_of, copies, gap_for, overlap, without_leaks
from speckdet.imagery.geo.footprints import between, moved, neighbours, outline
from speckdet.structures.groups import groups

SHARE = 0.15
SEED = 0
Parts = tuple[list[Sample], list[Sample]]


def hold_out(samples: list[Sample], keep_groups: bool) -> Parts:
    """Whole images, in a seeded order of their pixels' digests: names and formats play no part.

    With `keep_groups`, near copies and images of the same ground stay together. If that leaves no
    choice, as with one large scene, blocks of ground are held out instead.
    """
    first_of = {sample.digest: row for row, sample in reversed(list(enumerate(samples)))}
    links = [(row, first_of[sample.digest]) for row, sample in enumerate(samples)]
    if keep_groups:
        links += [
            *copies(samples, samples),
            *_ground_links(samples),
        ]
    members = defaultdict(list)
    for sample, group in zip(samples, groups(len(samples), np.array(links)).tolist()):
        members[group].append(sample)
    ordered = sorted(members.values(), key=lambda own: min(_rank(s.digest) for s in own))
    occupied = [group for group in ordered if _objects(group)]
    # Most of the objects have to stay for training.
    most = _objects(samples) / 2 if keep_groups else _objects(samples)
    val = _first_share(occupied, least=1, most_objects=most) if len(occupied) > 1 else []
    largest = max(occupied, key=_objects)
    # Beside one large scene, the others may hold too few objects to choose anything by.
    too_few = (
        keep_groups and _objects(val) < SHARE / 3 * _objects(samples) and _objects(largest) > most
    )
    if (not val or too_few) and ((parts := _blocks(samples, largest))[1] or not val):
        return parts
    # Images with and without objects are drawn apart, so that both sides get some objects.
    val += _first_share([group for group in ordered if not _objects(group)], 0, 0)
    chosen = {id(sample) for sample in val}
    return [s for s in samples if id(s) not in chosen], [s for s in samples if id(s) in chosen]


def hold_out_again(samples: list[Sample], val: list[Sample], find_leaks: bool) -> Parts | None:
    """Train on all but `val`, which is some of these images or parts of them. None if that leaves
    a side with no objects.
    """
    held = {sample.path: area_of(sample) for sample in val}
    gap = gap_for(samples)
    train = [sample for sample in samples if sample.path not in held]
    train = without_leaks(train, val, Problems()) if find_leaks else train
    for sample in (sample for sample in samples if sample.path in held):
        train += _apart_from(held[sample.path], sample, gap)
    return (train, val) if _objects(val) and _objects(train) else None


def _apart_from(held: shapely.Geometry, sample: Sample, gap: float) -> list[Sample]:
    rest = area_of(sample).difference(held.buffer(gap, join_style="mitre"))
    return [sample.within(rest)] if rest.area > gap**2 else []


def _ground_links(samples: Sequence[Sample]) -> Iterator[tuple[int, int]]:
    """Enough of the pairs that overlap to connect all that do."""
    scenes = [sample.scene for sample in samples]
    leader = list(range(len(samples)))

    def root(row: int) -> int:
        while leader[row] != row:
            row = leader[row]
        return row

    for a, b in neighbours(scenes, scenes):
        if a < b and root(a) != root(b) and overlap(samples[a], samples[b]) is not None:
            leader[root(b)] = root(a)
            yield a, b


def _rank(name: object) -> bytes:
    return hashlib.sha256(f"{SEED}{name}".encode()).digest()


def _objects(samples: Sequence[Sample]) -> int:
    return sum(len(sample.labels.objects) for sample in samples)


def _first_share(ordered: list[list[Sample]], least: int, most_objects: float) -> list[Sample]:
    """The first groups that make up the share without far exceeding it, else the smallest."""
    sizes = [len({sample.digest for sample in group}) for group in ordered]
    wanted = max(least, round(SHARE * sum(sizes)))
    taken = 0
    chosen = []
    for group, size in zip(ordered, sizes):
        if taken < wanted and taken + size <= 2 * wanted and _objects(group) <= most_objects:
            chosen += group
            taken = taken + size
            most_objects = most_objects - _objects(group)
    if chosen or not least:
        return chosen
    smallest = min(ordered, key=_objects)
    return smallest if _objects(smallest) <= most_objects else []


def _blocks(samples: list[Sample], group: list[Sample]) -> Parts:
    """Squares of the ground that `group` shows, with a gap around them that neither side has."""
    frame = max(group, key=lambda sample: len(sample.labels)).scene
    gap = gap_for(group)
    if len({sample.digest for sample in group}) > 1 and not all(s.scene.ground for s in group):
        return samples, []  # Frames of a video have no common ground to cut.
    maps = [sample for sample in group if sample.scene.ground and frame.ground]
    points = np.vstack(
        [between(s.labels.objects.centres, s.scene, frame) for s in maps]
        or [group[0].labels.objects.centres]
    )
    if len(points) < 4:
        return samples, []
    side = max(3 * gap, np.sqrt(np.prod(np.ptp(points, axis=0) + gap) / 25))
    origin = points.min(axis=0) - gap / 2
    cells, counts = np.unique((points - origin) // side, axis=0, return_counts=True)
    boxes = []
    room = len(points) / 3
    wanted = SHARE * len(points)
    for row in sorted(range(len(cells)), key=lambda row: _rank(cells[row].tolist())):
        if wanted > 0 and counts[row] <= room:
            corner = origin + cells[row] * side
            boxes.append(shapely.box(*corner.round(), *(corner + side).round()))
            room = room - counts[row]
            wanted = wanted - counts[row]
    held = shapely.union_all(boxes)
    inside = {id(sample) for sample in group}
    train = []
    val = []
    for sample in samples:
        if id(sample) not in inside:
            train.append(sample)
            continue
        own = moved(held, frame, sample.scene) if maps else held
        part = own.intersection(area_of(sample)).intersection(outline(sample.scene)).buffer(0)
        train += _apart_from(own, sample, gap)
        val += [sample.within(part)] if part.area > gap**2 else []
    return (train, val) if _objects(val) and _objects(train) else (samples, [])
