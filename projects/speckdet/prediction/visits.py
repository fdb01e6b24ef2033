"""Which inputs are one mosaic, with one total, and which are repeat visits, with a total each.

The pixels say which inputs show the same ground differently. Folders, dates and names only group
and label them.
"""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np
import shapely

from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.change import difference
from speckdet.imagery.geo.coverage import Coverage
from speckdet.imagery.geo.dates import time_in
from speckdet.imagery.geo.footprints import ground_under, neighbours_of_each
from speckdet.imagery.scene import Scene, dates_of

logger = logging.getLogger(__name__)

ONLY_VISIT = "all"
_NO_MAP = "not on a map"
#: Frames that follow each other within this time are one survey.
_SURVEY_GAP = timedelta(minutes=20)
#: An input is compared with at most so many later ones, so a time series takes linear time.
_MOST_COMPARED = 12
#: In levels of 255. Pixels that differ by less are the same ones, whatever dates their files have.
_EQUAL = 0.01

Pair = tuple[int, int]
#: For each input, what it is grouped by.
Key = Sequence[Hashable]


class Visit(NamedTuple):
    name: str
    rows: list[int]  # among the inputs


def find_visits(inputs: Sequence[Coverage], visits: str | None = None) -> list[Visit]:
    """`visits` overrides the evidence: "one" for all inputs together, or "each" for one apiece.

    Raises:
        SpeckDetError: Nothing settles it.
    """
    check_visits(visits)
    scenes = [coverage.view.scene for coverage in inputs]
    rows = list(range(len(inputs)))
    if visits == "each" and len(inputs) > 1:
        return _distinct([Visit(scenes[row].path.stem, [row]) for row in rows], scenes)
    maps = [row for row in rows if scenes[row].ground]
    repeats = [] if visits else _repeat_visits([inputs[row] for row in maps])
    if not repeats:
        return [Visit(ONLY_VISIT, rows)]
    found = [Visit(visit.name, [maps[row] for row in visit.rows]) for visit in repeats]
    if pictures := [row for row in rows if not scenes[row].ground]:
        found.append(Visit(_NO_MAP, pictures))
    logger.info(
        "The inputs show the same ground differently, so they are %d visits with a total each. "
        "--visits one would count them as one mosaic.",
        len(repeats),
    )
    return _distinct(found, scenes)


def check_visits(visits: str | None) -> None:
    if visits not in (None, "one", "each"):
        raise SpeckDetError(f'visits is {visits!r}. Pass "one" or "each", or leave it out.')


def _repeat_visits(inputs: Sequence[Coverage]) -> list[Visit]:
    """Of maps. There are none if they are one mosaic."""
    if len(inputs) < 2:
        return []
    scenes = [coverage.view.scene for coverage in inputs]
    grounds = [ground_under(coverage.data, coverage.view.scene) for coverage in inputs]
    surveys = _surveys(scenes, grounds)
    dates = dates_of(scenes)
    changed, agreeing = _compare(inputs, shapely.bounds(grounds), surveys, dates)
    if not changed:
        return []
    folders = [scene.path.parent.absolute() for scene in scenes]
    years = [date and date[:4] for date in dates]
    keys: list[Key] = [folders, years, dates, surveys]
    parting = next(key for key in keys if _parts(key, changed))
    repeats = _repeats(_joined(parting, agreeing, changed), changed, grounds)
    # A visit may itself be a mosaic of several days, so a coarser key may part the repeats alone.
    for key in keys[: keys.index(parting) + 1]:
        groups = _joined(key, agreeing, changed)
        if _parts(groups, repeats) and _repeats(groups, changed, grounds):
            if key is surveys and not _one_site(groups, grounds):
                raise _unsettled(*(scenes[row] for row in repeats[0]))
            labels = [folder.name for folder in folders] if key is folders else dates
            return [
                Visit(_name(rows, scenes, None if key is surveys else labels), rows)
                for rows in _rows_by(groups).values()
            ]
    logger.info(
        "%s and %s differ where they overlap, but most of the ground is shown once. So the inputs "
        "are one mosaic, and each place is counted from one of them.",
        *(scenes[row].name for row in changed[0]),
    )
    return []


def _surveys(scenes: Sequence[Scene], grounds: Sequence[shapely.Geometry]) -> list[Hashable]:
    """The same for frames that are stated minutes apart. Any other input stands alone, also beside
    one of the very same time: that is how a file states no more than its day.
    """
    times = [scene.time or time_in(scene.path.stem) for scene in scenes]
    starts: dict[datetime, datetime] = {}
    for earlier, later in pairwise(sorted(set(filter(None, times)))):
        if later - earlier <= _SURVEY_GAP:
            starts[later] = starts.setdefault(earlier, earlier)
    surveys: list[Hashable] = list(range(len(scenes)))
    chains = defaultdict(list)
    for row, time in enumerate(times):
        if time in starts:
            chains[starts[time]].append(row)
    for start, rows in chains.items():
        # A survey moves on. Frames of one spot are a time series, unless they state that they are
        # a short burst: in a name, the digits may as well be a serial number.
        stated = [scenes[row].time for row in rows]
        is_burst = all(time and time - start <= _SURVEY_GAP for time in stated)
        if is_burst or not all(_same_ground(grounds[rows[0]], grounds[row]) for row in rows):
            for row in rows:
                surveys[row] = start
    return surveys


def _compare(
    inputs: Sequence[Coverage], bounds: np.ndarray, surveys: Key, dates: Sequence[str | None]
) -> tuple[list[Pair], list[Pair]]:
    """The pairs that show their shared ground differently, and those that agree, closest first."""
    scenes = [coverage.view.scene for coverage in inputs]
    stated = [scene.date for scene in scenes]
    changed = []
    # The frames of a survey belong together, whatever their pixels.
    firsts: dict[Hashable, int] = {}
    agreeing = [(0.0, firsts.setdefault(survey, row), row) for row, survey in enumerate(surveys)]
    for a, others in enumerate(neighbours_of_each(scenes)):
        later = [b for b in others if b > a and surveys[b] != surveys[a]]
        for b in _most_telling(a, later, bounds):
            levels = difference(inputs[a], inputs[b])
            if levels is None:
                continue
            if levels == math.inf or (levels > _EQUAL and _other_days(stated[a], stated[b])):
                changed.append((a, b))
            elif levels <= _EQUAL or not _other_days(dates[a], dates[b]):
                agreeing.append((levels, a, b))
    return changed, [(a, b) for _, a, b in sorted(agreeing)]


def _most_telling(row: int, others: list[int], bounds: np.ndarray) -> list[int]:
    """Those that show most of this input come first: a mere rim may agree between two visits."""
    starts = np.maximum(bounds[others, :2], bounds[row, :2])
    ends = np.minimum(bounds[others, 2:], bounds[row, 2:])
    shared = (ends - starts).clip(0).prod(axis=1)
    is_rim = shared <= (bounds[row, 2:] - bounds[row, :2]).prod() / 2
    return [others[place] for place in np.argsort(is_rim, kind="stable")[:_MOST_COMPARED]]


def _other_days(first: str | None, second: str | None) -> bool:
    return len(first or "") == len(second or "") == len("2023-06-10") and first != second


def _parts(key: Key, pairs: Sequence[Pair]) -> bool:
    return all(key[a] != key[b] for a, b in pairs)


def _joined(key: Key, agreeing: Sequence[Pair], changed: Sequence[Pair]) -> list[int]:
    """Each input's group. Two groups whose pixels agree are one, unless they also differ."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys(key))}
    groups = [numbers[label] for label in key]
    members = _rows_by(groups)
    differing = defaultdict(set)  # by group, the inputs that differ from one of its own
    for a, b in changed:
        differing[groups[a]].add(b)
        differing[groups[b]].add(a)
    for a, b in agreeing:
        small, large = sorted([groups[a], groups[b]], key=lambda group: len(members[group]))
        if small != large and differing[large].isdisjoint(members[small]):
            for row in members[small]:
                groups[row] = large
            members[large] += members.pop(small)
            differing[large] |= differing[small]
    return groups


def _repeats(
    groups: Sequence[int], changed: Sequence[Pair], grounds: Sequence[shapely.Geometry]
) -> list[Pair]:
    """A changed pair of inputs for each two groups that share over half of the larger's ground,
    or of which one has nothing but the other's inputs over again.
    """
    footprints = _footprints(groups, grounds)
    twins = defaultdict(list)  # by two groups, the first's grounds that the second repeats
    for a, b in changed:
        if _same_ground(grounds[a], grounds[b]):
            twins[groups[a], groups[b]].append(grounds[a])
            twins[groups[b], groups[a]].append(grounds[b])
    repeated = {
        frozenset(two)
        for two, pieces in twins.items()
        if _same_ground(shapely.union_all(pieces), footprints[two[0]])
    }
    examples = {frozenset((groups[a], groups[b])): (a, b) for a, b in changed}
    repeats = []
    for two, (a, b) in examples.items():
        first = footprints[groups[a]]
        second = footprints[groups[b]]
        if len(two) == 1:
            continue
        if two in repeated or (_covers_most(first, second) and _covers_most(second, first)):
            repeats.append((a, b))
    return repeats


def _one_site(groups: Sequence[int], grounds: Sequence[shapely.Geometry]) -> bool:
    """If not, some files may be tiles of one visit, and nothing says which."""
    footprints = _footprints(groups, grounds).values()
    largest = max(footprints, key=shapely.area)
    return all(_covers_most(largest, footprint) for footprint in footprints if footprint.area)


def _same_ground(first: shapely.Geometry, second: shapely.Geometry) -> bool:
    return first.intersection(second).area > 0.9 * max(first.area, second.area)


def _covers_most(cover: shapely.Geometry, ground: shapely.Geometry) -> bool:
    # Tiles that overlap by just half must not pass by a rounding error.
    return cover.intersection(ground).area > 0.501 * ground.area


def _footprints(
    groups: Sequence[int], grounds: Sequence[shapely.Geometry]
) -> dict[int, shapely.Geometry]:
    return {
        group: shapely.union_all([grounds[row] for row in rows])
        for group, rows in _rows_by(groups).items()
    }


def _rows_by(groups: Sequence[int]) -> dict[int, list[int]]:
    rows = defaultdict(list)
    for row, group in enumerate(groups):
        rows[group].append(row)
    return rows


def _name(rows: Sequence[int], scenes: Sequence[Scene], labels: Sequence[str | None] | None) -> str:
    """The folder or date that its inputs have in common, else what their names do."""
    stems = [scenes[row].path.stem for row in rows]
    known = list(dict.fromkeys(filter(None, (labels[row] for row in rows)))) if labels else []
    first, *others = known or stems
    return _common_start(known) or _common_start(stems) or f"{first} and {len(others)} more"


def _common_start(names: Sequence[str]) -> str:
    """In whole words."""
    columns = zip(*(re.split(r"([-_. ])", name) for name in names))
    common = takewhile(lambda words: len(set(words)) == 1, columns)
    return "".join(words[0] for words in common).rstrip("-_. ")


def _distinct(visits: Sequence[Visit], scenes: Sequence[Scene]) -> list[Visit]:
    """Visits of one name get their first input's folder and file, and then a number."""
    uses = Counter(visit.name for visit in visits)
    seen = Counter[str]()
    distinct = []
    for name, rows in visits:
        if uses[name] > 1:
            name = "/".join(scenes[rows[0]].path.parts[-2:])
        seen[name] += 1
        distinct.append(Visit(name if seen[name] == 1 else f"{name} ({seen[name]})", rows))
    return distinct


def _unsettled(first: Scene, second: Scene) -> SpeckDetError:
    return SpeckDetError(
        f"{first.name} and {second.name} show the same ground differently, and nothing says which "
        "of the inputs belong together. Pass --visits one if they are one survey, with one total, "
        "or --visits each for a total for each input. Or put each visit in a folder of its own."
    )
