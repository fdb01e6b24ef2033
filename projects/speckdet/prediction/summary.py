"""The folder `summary`: the files that are made of all inputs together."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from speckdet.own_files import SUMMARY, OwnFiles, Writer
from speckdet.prediction.formats import INPUT_FORMATS, SUMMARY_FORMATS, writer
from speckdet.prediction.formats.csv import write_table
from speckdet.prediction.result import Result, SceneDetections
from speckdet.prediction.survey import Survey
from speckdet.prediction.zones import class_columns, total_row, with_zones, write_zones

logger = logging.getLogger(__name__)

_COUNTS = "counts.csv"
_ZONES = "zones.gpkg"
_EXAMPLES = 3


class InputRow(NamedTuple):
    """What one input has by itself."""

    name: str
    counts: dict[str, int] | None = None  # None if it failed, or nothing of it was searched
    date: str | None = None
    visit: str | None = None


class Summary:
    def __init__(self, output: Path, formats: Sequence[str], has_zones: bool):
        """Stops if a file of the user's is in the way."""
        self._files = OwnFiles(output / SUMMARY)
        self._formats = formats
        self._layers = {
            f"merged{INPUT_FORMATS[name].suffix}": name
            for name in ("geojson", *formats)
            if name in INPUT_FORMATS
        }
        names = [_COUNTS, *self._layers, *([_ZONES] if has_zones else [])]
        names += [writer(name).FILE for name in SUMMARY_FORMATS.keys() & formats]
        self._files.claim(names)

    def write(self, survey: Survey, inputs: Sequence[InputRow] = ()) -> list[Path]:
        rows = _count_rows(survey, inputs)
        header = list({key: None for row in rows for key in row})
        table = ([row.get(key) for key in header] for row in rows)
        writers: dict[str, Writer] = {_COUNTS: partial(write_table, header=header, rows=table)}
        if (layer := _merged(survey)).parts:
            for name, kind in self._layers.items():
                writers[name] = partial(writer(kind).write, result=layer)
        if survey.zones:
            writers[_ZONES] = partial(write_zones, survey=survey)
        for name in SUMMARY_FORMATS:
            if name in self._formats:
                writers |= writer(name).writers(survey)
        self._files.write(writers)
        self._files.remove_all_but(writers)  # An earlier run's layer would pass for this one's.
        _warn_of_unseen(rows, several_visits=len(survey.visits) > 1)
        return [self._files.folder / name for name in writers]


def withdraw_summary(output: Path) -> None:
    """Once an input has other results than it had then."""
    files = OwnFiles(output / SUMMARY)
    if (files.folder / _COUNTS).exists():
        files.remove_all_but(())
        logger.info("The summary in %s was of earlier results, so it is removed.", files.folder)


def _merged(survey: Survey) -> Result:
    """The objects of all maps."""
    parts = [
        SceneDetections(
            each.view.scene,
            with_zones(each.found, each.view.scene, survey.zones),
            {"source": each.name, "date": each.date, "visit": each.visit},
        )
        for each in survey.inputs
        if each.view.scene.ground
    ]
    return Result(parts, survey.classes, survey.provenance, len(survey.visits) > 1)


def _count_rows(survey: Survey, inputs: Sequence[InputRow]) -> list[dict[str, Any]]:
    columns = class_columns(survey.classes)
    rows = []
    for name, counts, date, visit in inputs:
        cells = {column: counts and counts[key] for key, column in columns.items()}
        cells["total"] = counts and sum(counts.values())
        row = {"kind": "input", "name": name, "date": date, **cells}
        rows.append(row | {"percent_seen": None, "visit": visit})
    for total in survey.totals:
        if total.zone is not None:
            rows.append({"kind": "area", **total_row(survey, total)})
        elif len(survey.visits) > 1 or not inputs:
            rows.append({"kind": "visit", **total_row(survey, total)})
    last = survey.provenance.for_table()
    blank = {key: None for row in rows for key in row}
    return [blank | row | last for row in rows]


def _warn_of_unseen(rows: Sequence[dict[str, Any]], several_visits: bool) -> None:
    unseen = [row for row in rows if row["kind"] == "area" and row["percent_seen"] < 100]
    examples = [
        f"{row['percent_seen']} % of {row['name']}"
        + (f" in {row['visit']}" if several_visits else "")
        for row in unseen[:_EXAMPLES]
    ]
    if len(unseen) > _EXAMPLES:
        examples.append(f"and less than all of {len(unseen) - _EXAMPLES:,} more")
    if examples:
        logger.warning("The inputs show %s.", ", ".join(examples))
