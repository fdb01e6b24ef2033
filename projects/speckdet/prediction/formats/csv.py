"""A table for spreadsheets."""

import csv
from pathlib import Path

from speckdet.prediction.result import Result


def write(path: Path, result: Result) -> None:
    # The byte-order mark is what makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        place = ["longitude", "latitude"] if result.scene.ground else []
        table.writerow(["class", "score", "x0", "y0", "x1", "y1", *place])
        for row, ring in result.rows():
            centre = []
            if ring is not None:
                lon, lat = ((a + b) / 2 for a, b in zip(ring[0], ring[2]))
                centre = [round((lon + 180) % 360 - 180, 10), round(lat, 10)]
            # An apostrophe keeps a spreadsheet from running a name as a formula.
            quote = "'" * row["class"].startswith(("=", "+", "-", "@", "\t", "\r"))
            table.writerow([quote + row["class"], row["score"], *row["box"], *centre])
