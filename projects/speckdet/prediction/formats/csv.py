"""A table for spreadsheets."""

import csv
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from speckdet.prediction.result import Result
from speckdet.prediction.rings import Ring


def write(path: Path, result: Result) -> None:
    first = result.parts[0]
    header = [
        "class",
        "score",
        "x0",
        "y0",
        "x1",
        "y1",
        *(["longitude", "latitude"] if first.scene.ground else []),
    ]
    write_table(path, [*header, *first.about], (_cells(*row) for row in result.rows()))


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    # The byte-order mark is what makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(map(_as_text, row) for row in chain([header], rows))


def _cells(row: dict[str, Any], ring: Ring | None) -> list[Any]:
    centre = []
    if ring is not None:
        lon, lat = ((a + b) / 2 for a, b in zip(ring[0], ring[2]))
        centre = [round((lon + 180) % 360 - 180, 10), round(lat, 10)]
    name, score, box, *about = row.values()
    return [name, score, *box, *centre, *about]


def _as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell
