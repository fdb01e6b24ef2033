"""All inputs together: their objects, and the totals by visit and zone that go to a client."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from speckdet.imagery.geo.areas import Area, rows_in_areas
from speckdet.imagery.geo.coverage import Coverage
from speckdet.imagery.geo.dates import day_in
from speckdet.imagery.geo.footprints import ground_under, hectares, polygons_of
from speckdet.imagery.scene import dates_of
from speckdet.imagery.view import View
from speckdet.model_files.info import ModelInfo
from speckdet.prediction.merging import merge_scenes
from speckdet.prediction.ownership import owned_ground
from speckdet.prediction.provenance import Provenance, as_unicode
from speckdet.prediction.visits import ONLY_VISIT, find_visits
from speckdet.structures.detections import Detections


class CountedInput(NamedTuple):
    name: str
    view: View
    #: In its pixels: the ground that is counted from it, and the objects that count.
    ground: shapely.Geometry
    found: Detections
    visit: str
    date: str | None = None


class Figure(NamedTuple):
    count: float  # type: ignore[assignment]
    #: The 95 % interval, if the count is an estimate that has one.
    low: float | None = None
    high: float | None = None


class Total(NamedTuple):
    visit: str
    zone: int | None  # its row among the zones; None for the whole visit
    by_class: dict[str, Figure]  # empty if there is no count
    total: Figure | None
    note: str = ""


class Seen(NamedTuple):
    """How much ground with data a total is of."""

    hectares: float
    percent: float | None = None  # of its zone


@dataclass(frozen=True)
class Survey:
    inputs: Sequence[CountedInput]
    classes: list[str]
    zones: Sequence[Area]
    #: One for each visit, and one for each zone and visit.
    totals: Sequence[Total]
    provenance: Provenance
    #: Paragraphs of plain text on how the totals came about.
    method: Sequence[str]

    @cached_property
    def visits(self) -> dict[str, list[CountedInput]]:
        return _by_visit(self.inputs)

    @cached_property
    def seen(self) -> dict[tuple[str, int | None], Seen]:
        """By the visit and the zone of each total."""
        grounds: dict[str, shapely.Geometry] = defaultdict(shapely.Polygon)
        for visit, inputs in self.visits.items():
            pieces = [ground_under(each.ground, each.view.scene) for each in inputs]
            grounds[visit] = shapely.union_all(pieces)
        outlines = [zone.lonlat for zone in self.zones]
        seen: dict[tuple[str, int | None], Seen] = {}
        for visit, zone, *_ in self.totals:
            if zone is None:
                seen[visit, zone] = Seen(hectares(grounds[visit]))
                continue
            area = hectares(polygons_of(outlines[zone].intersection(grounds[visit])))
            percent = 100 * area / hectares(outlines[zone]) if area else 0
            seen[visit, zone] = Seen(area, round(percent) or round(percent, 2) or 0)
        return seen

    def date(self, visit: str) -> str | None:
        """That of all its inputs, if they have the same."""
        dates = {each.date for each in self.visits.get(visit, ())}
        return dates.pop() if len(dates) == 1 else None


def counted_inputs(
    names: Sequence[str],
    inputs: Sequence[Coverage],
    found: Sequence[Detections],
    info: ModelInfo,
    thresholds: Sequence[float],
    visits: str | None = None,
) -> list[CountedInput]:
    """Each input with its visit, and with the ground and the objects that are counted from it."""
    scenes = [coverage.view.scene for coverage in inputs]
    counted = {}
    dates = dates_of(scenes)
    for visit, rows in find_visits(inputs, visits):
        members = [inputs[row] for row in rows]
        objects = [found[row] for row in rows]
        owned = owned_ground(members, objects, thresholds)
        for row, ground, merged in zip(rows, owned, merge_scenes(members, objects, owned, info)):
            view = inputs[row].view
            # A year or a month in a name may as well count tiles, unless it names the visit.
            date = dates[row]
            if date and not (day_in(date) or date == visit):
                date = None
            counted[row] = CountedInput(
                as_unicode(names[row]),
                view,
                Coverage(view, ground).searched,
                merged,
                as_unicode(visit),
                date,
            )
    return [counted[row] for row in range(len(inputs))]


def tally(inputs: Sequence[CountedInput], classes: list[str], zones: Sequence[Area]) -> list[Total]:
    """Plain counts. A visit or a zone of which no ground was searched has none, rather than 0."""
    totals = []
    in_zones = []
    for visit, members in (_by_visit(inputs) or {ONLY_VISIT: []}).items():
        searched = [each.found.classes for each in members if each.ground.area or len(each.found)]
        totals.append(_total(visit, None, searched, classes))
        by_zone = defaultdict(list)
        for each in members:
            scene = each.view.scene
            for zone, rows in rows_in_areas(each.found, scene, zones, each.ground).items():
                by_zone[zone].append(each.found.classes[rows])
        in_zones += [_total(visit, zone, by_zone[zone], classes) for zone in range(len(zones))]
    return totals + sorted(in_zones, key=lambda total: total.zone or 0)


def _total(visit: str, zone: int | None, numbers: list[np.ndarray], classes: list[str]) -> Total:
    """`numbers` has the objects' classes for each input that shows some of the ground."""
    if not numbers:
        return Total(visit, zone, {}, None)
    counts = np.bincount(np.concatenate(numbers), minlength=len(classes))
    by_class = {name: Figure(count) for name, count in zip(classes, counts.tolist())}
    return Total(visit, zone, by_class, Figure(int(counts.sum())))


def _by_visit(inputs: Sequence[CountedInput]) -> dict[str, list[CountedInput]]:
    visits = defaultdict(list)
    for each in inputs:
        visits[each.visit].append(each)
    return dict(visits)
