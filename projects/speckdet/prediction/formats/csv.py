"""A table for spreadsheets."""

import csv
from collections.abc import Iterable, Sequence
from itertools import chain, starmap
from pathlib import Path
from typing import Any

import numpy as np

from speckdet.prediction.result import Columns, Result, spread


def write(path: Path, result: Result) -> None:
    tables = starmap(_table, result.chunks())
    first = next(tables)
    made_by = {name: result.provenance.for_table(name) for name in result.classes}
    rows = (
        [*row, *made_by[row[0]].values()]
        for table in chain([first], tables)
        for row in zip(*(column.tolist() for column in table.values()))
    )
    write_table(path, [*first, *result.provenance.for_table()], rows)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    # The byte-order mark is what makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(map(as_text, row) for row in chain([header], rows))


def _table(columns: Columns, rings: np.ndarray | None) -> Columns:
    about = {key: columns.pop(key) for key in ("zone", "source", "date", "visit") if key in columns}
    if rings is not None:
        longitude, latitude = rings[:, :4].mean(axis=1).T
        columns["longitude"] = ((longitude + 180) % 360 - 180).round(10)
        columns["latitude"] = latitude.round(10)
    return spread(columns) | about


def as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell
