"""What `predict` makes of its inputs together: one layer, and a table of counts."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speckdet.imagery.geo.areas import Area, areas_near
from speckdet.imagery.geo.dates import same_date
from speckdet.imagery.geo.footprints import LONLAT, footprint
from speckdet.imagery.scene import dates_of
from speckdet.model_files.info import ModelInfo
from speckdet.own_files import SUMMARY, OwnFiles, Writer
from speckdet.prediction.formats import OUTPUT_FORMATS, writer
from speckdet.prediction.formats.csv import write_table
from speckdet.prediction.merging import merge_scenes
from speckdet.prediction.result import Result, SceneDetections

logger = logging.getLogger(__name__)

_COUNTS = "counts.csv"


class Counted(NamedTuple):
    """One input."""

    name: str
    counts: dict[str, int] | None  # None if it failed
    part: SceneDetections | None  # None if it is no map


class Summary:
    def __init__(self, output: Path, formats: Sequence[str]):
        """Stops if a file of the user's is in the way."""
        self._files = OwnFiles(output / SUMMARY)
        self._layers = {
            f"merged{OUTPUT_FORMATS[name].suffix}": name for name in ("geojson", *formats)
        }
        self._files.claim([_COUNTS, *self._layers])

    def write(
        self,
        inputs: Sequence[Counted],
        info: ModelInfo,
        thresholds: Sequence[float],
        areas: Sequence[Area],
    ) -> dict[str, int]:
        """Returns the counts of all inputs together, in which each object stands once."""
        classes = info.classes
        maps = [each for each in inputs if each.part]
        parts = [each.part for each in maps if each.part]
        dates = dates_of([part.scene for part in parts])
        by_date = defaultdict(list)
        for each, part, date, group in zip(maps, parts, dates, _most_exact(dates)):
            by_date[group].append(
                part._replace(about={"source": _as_unicode(each.name), "date": date})
            )
        merged = {date: merge_scenes(own, thresholds, info) for date, own in by_date.items()}
        if len(merged) > 1:
            listed = ", ".join(date or "none" for date in list(merged)[:6])
            logger.info(
                "The inputs have %d dates (%s), which are not merged. If a number in their names "
                "is no date, rename them.",
                len(merged),
                listed,
            )
        _warn_of_one_place(by_date.get(None, []))
        date_of = {each.name: date for each, date in zip(maps, dates)}
        rows = [
            ["input", each.name, date_of.get(each.name), *_cells(each.counts, classes), None]
            for each in inputs
        ]
        rows += _area_rows(areas, merged, classes)
        header = ["kind", "name", "date", *classes, "total", "percent_seen"]
        writers: dict[str, Writer] = {_COUNTS: partial(write_table, header=header, rows=rows)}
        layer = Result([part for own in merged.values() for part in own], classes)
        if maps:
            writers |= {
                name: partial(writer(kind).write, result=layer)
                for name, kind in self._layers.items()
            }
        self._files.write(writers)
        self._files.remove_all_but(writers)  # An earlier run's layer would pass for this one's.
        pictures = [each.counts for each in inputs if each.counts and not each.part]
        return {
            name: count + sum(own[name] for own in pictures) for name, count in layer.counts.items()
        }


def _warn_of_one_place(undated: Sequence[SceneDetections]) -> None:
    first: dict[tuple[float, ...], SceneDetections] = {}
    for part in undated:
        place = tuple(np.round(footprint(part.scene, LONLAT).bounds, 4))
        if (other := first.setdefault(place, part)) is not part:
            logger.warning(
                "%s and %s show the same ground and have no date, so their objects count once. If "
                "they are of two dates, put those in their names, as 2024-06-10.",
                other.about["source"],
                part.about["source"],
            )
            return


def withdraw_summary(output: Path) -> None:
    """Once an input has other results than it had then."""
    files = OwnFiles(output / SUMMARY)
    if (files.folder / _COUNTS).exists():
        files.remove_all_but(())
        logger.info("The summary in %s was of earlier results, so it is removed.", files.folder)


def _area_rows(
    areas: Sequence[Area], merged: dict[str | None, list[SceneDetections]], classes: list[str]
) -> Iterator[list[Any]]:
    """One for each area and date. An area that no input shows has no counts, rather than 0."""
    inside: dict[int, dict[str | None, list[SceneDetections]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for date, parts in merged.items():
        for part in parts:
            for area in areas_near(areas, part.scene):
                if not (shape := area.on(part.scene, margin=True)).is_empty:
                    inside[id(area)][date].append(part._replace(found=part.found.centred_in(shape)))
    for area in areas:
        for date, parts in inside[id(area)].items():
            seen = round(100 * area.share_under([part.scene for part in parts]))
            if seen < 100:
                logger.warning(
                    "The inputs show %d %% of %s%s.", seen, area.name, f" at {date}" * bool(date)
                )
            yield ["area", area.name, date, *_cells(Result(parts, classes).counts, classes), seen]
        if not inside[id(area)]:
            yield ["area", area.name, None, *_cells(None, classes), 0]


def _cells(counts: dict[str, int] | None, classes: list[str]) -> Sequence[int | None]:
    return [*counts.values(), sum(counts.values())] if counts else [None] * (len(classes) + 1)


def _most_exact(dates: Sequence[str | None]) -> list[str | None]:
    """A year or a month stands for the day in it, if the inputs have only one."""
    known = set(filter(None, dates))
    exact = [date for date in known if not any(o != date and o.startswith(date) for o in known)]
    within = {date: [other for other in exact if same_date(other, date)] for date in known}
    return [within[date][0] if date and len(within[date]) == 1 else date for date in dates]


def _as_unicode(name: str) -> str:
    return name.encode(errors="replace").decode()
