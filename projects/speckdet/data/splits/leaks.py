"""Keeping what is validated or tested on out of training."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import shapely

from speckdet.data.dataset import Sample
from speckdet.data.problems import Problems
from speckdet.data.splits.near_copies import near_copies
from speckdet.imagery.geo.dates import same_date
from speckdet.imagery.geo.footprints import (
    LONLAT,
    footprint,
    moved,
    neighbours,
    outline,
    points_to_ground,
)
from speckdet.imagery.scene import dates_of

#: In px. Tiles that only touch overlap by about this much, once they are reprojected.
_SLIVER = 1.0
#: In px: the length of an object that is labelled by a point.
_POINT_SIDE = 24


def area_of(sample: Sample) -> shapely.Geometry:
    return outline(sample.scene) if sample.area is None else sample.area


def gap_for(samples: Sequence[Sample]) -> float:
    """In px: with this much between two parts of the ground, nearly no object shows in both."""
    lengths = np.concatenate(
        [np.zeros(0), *(s.labels.objects.sized(_POINT_SIDE).sides.max(axis=1) for s in samples)]
    )
    return float(np.percentile(lengths, 98)) if len(lengths) else 0.0


def overlap(first: Sample, second: Sample) -> shapely.Geometry | None:
    """The second's ground in the first's pixels, if they share any."""
    other = moved(area_of(second), second.scene, first.scene)
    return None if other.intersection(area_of(first)).buffer(-_SLIVER).is_empty else other


def identical(first: Sequence[Sample], second: Sequence[Sample]) -> list[tuple[Sample, Sample]]:
    """Each of the first that has the very pixels of one of the second, with that one."""
    by_digest = {sample.digest: sample for sample in reversed(second)}
    return [(sample, by_digest[sample.digest]) for sample in first if sample.digest in by_digest]


def without_identical(
    train: Sequence[Sample], scored: Sequence[Sample], problems: Problems
) -> list[Sample]:
    repeats = identical(train, scored)
    for sample, twin in repeats:
        message = f"left out of training: the same image is scored, as {twin.path}."
        problems.report("leak", sample.path, message, "", "train", "repaired")
    digests = {sample.digest for sample, _ in repeats}
    return [sample for sample in train if sample.digest not in digests]


def copies(first: Sequence[Sample], second: Sequence[Sample]) -> Iterator[tuple[int, int]]:
    """Rows in each that are near copies. Two maps go by their footprints instead."""
    if all(sample.scene.ground for sample in (*first, *second)):
        return
    own = [sample.thumbnail for sample in first]
    other = own if second is first else [s.thumbnail for s in second]
    for a, b in near_copies(own, other):
        if not (first[a].scene.ground and second[b].scene.ground):
            yield a, b


def without_leaks(
    train: Sequence[Sample], unseen: Sequence[Sample], problems: Problems
) -> list[Sample]:
    """Near copies are left out, and so is ground that an unseen image shows at the same date."""
    kept: dict[int, Sample] = dict(enumerate(train))

    def report(a: int, message: str, warning: bool = False) -> None:
        problems.report(
            "leak", train[a].path, message, "", "train", "warning" if warning else "repaired"
        )

    for a, b in copies(train, unseen):
        if kept.pop(a, None):
            report(a, f"left out of training: it is a near copy of {unseen[b].path}.")
    dates = dates_of([sample.scene for sample in (*train, *unseen)])
    gap = gap_for(train)
    for a, b in neighbours([s.scene for s in train], [s.scene for s in unseen]):
        if (ground := overlap(train[a], unseen[b])) is None:
            continue
        own = dates[a]
        other = dates[len(train) + b]
        if own and other and not same_date(own, other):
            message = (
                f"{unseen[b].path} shows the same ground at another date. What stays in place "
                "there will be easy to find."
            )
            report(a, message, warning=True)
        elif a in kept:
            rest = area_of(kept[a]).difference(ground.buffer(gap, join_style="mitre"))
            if rest.buffer(-max(gap / 2, _SLIVER)).is_empty:
                del kept[a]
                report(a, f"left out of training: {unseen[b].path} shows the same ground.")
            else:
                kept[a] = kept[a].within(rest)
                report(a, f"the part that {unseen[b].path} also shows is left out of training.")
    return list(kept.values())


def ground_of(samples: Sequence[Sample]) -> shapely.Geometry:
    """Of those that are maps, in longitude and latitude."""
    parts = [
        shapely.transform(area_of(s), partial(points_to_ground, scene=s.scene, crs=LONLAT))
        for s in samples
        if s.scene.ground and not footprint(s.scene, LONLAT).is_empty
    ]
    return shapely.union_all(shapely.make_valid(np.array(parts, object)))
