"""The polygons of an area of interest as zones: each object's, and a table and a layer of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from speckdet.imagery.geo.areas import Area, rows_in_areas
from speckdet.imagery.geo.footprints import LONLAT
from speckdet.imagery.scene import Scene
from speckdet.prediction.formats.gpkg import write_layer
from speckdet.prediction.survey import Figure, Survey, Total
from speckdet.structures.detections import Detections

#: No class's column may have one of these names. A GeoPackage keeps the last two for itself.
_RESERVED = {
    *["kind", "name", "date", "visit", "total", "total_low", "total_high", "percent_seen"],
    *["hectares", "per_hectare", "note", "model", "threshold", "speckdet_version", "fid", "geom"],
}
_TEXT = ("name", "visit", "date", "note")


def with_zones(found: Detections, scene: Scene, zones: Sequence[Area]) -> Detections:
    """With the field `zone`, if there are zones. It names them all where they overlap."""
    if not zones:
        return found
    names = np.full(len(found), "", object)
    for zone, rows in rows_in_areas(found, scene, zones).items():
        names[rows] = np.where(names[rows] == "", "", names[rows] + "; ") + zones[zone].name
    return found.with_fields(zone=names)


def class_columns(classes: Sequence[str]) -> dict[str, str]:
    """Each class's column: its name, unless another column has that in any case."""
    taken = set(_RESERVED)
    columns = {}
    for name in classes:
        column = name
        while column.casefold() in taken:
            column = f"class_{column}"
        taken |= {f"{column}{end}".casefold() for end in ("", "_low", "_high")}
        columns[name] = column
    return columns


def total_row(survey: Survey, total: Total) -> dict[str, Any]:
    """The cells of a zone or a whole visit. Those of an interval are there if it has one."""
    seen = survey.seen[total.visit, total.zone]
    figures = {
        column: total.by_class.get(name) for name, column in class_columns(survey.classes).items()
    }
    figures["total"] = total.total
    density = total.total.count / seen.hectares if total.total and seen.hectares else None
    return {
        "name": total.visit if total.zone is None else survey.zones[total.zone].name,
        "date": survey.date(total.visit),
        **{column: figure and figure.count for column, figure in figures.items()},
        "percent_seen": seen.percent,
        "visit": total.visit,
        "hectares": round(seen.hectares, 4),
        "per_hectare": density and float(f"{density:.5g}"),
        **_intervals(figures),
        **({"note": total.note} if total.note else {}),
    }


def _intervals(figures: dict[str, Figure | None]) -> dict[str, float | None]:
    cells: dict[str, float | None] = {}
    for column, figure in figures.items():
        if figure and figure.low is not None:
            cells |= {f"{column}_low": figure.low, f"{column}_high": figure.high}
    return cells


def zone_rows(survey: Survey) -> list[dict[str, Any]]:
    """One for each zone and visit, all with the same keys."""
    rows = [total_row(survey, total) for total in survey.totals if total.zone is not None]
    blank = {key: None for row in rows for key in row}
    return [blank | row for row in rows]


def write_zones(path: Path, survey: Survey) -> None:
    """In the zones' own CRS, or in longitude and latitude if they have several."""
    zones = [survey.zones[total.zone] for total in survey.totals if total.zone is not None]
    crs = zones[0].shapes.crs
    if all(zone.shapes.crs == crs for zone in zones):
        outlines = [shapely.multipolygons(zone.shapes.polygons) for zone in zones]
    else:
        crs = LONLAT
        outlines = [shapely.multipolygons(shapely.get_parts(zone.lonlat)) for zone in zones]
    rows = zone_rows(survey)
    # As floats, a missing count is NaN, which is written as NULL.
    columns = {
        key: np.array([row[key] for row in rows], object if key in _TEXT else float)
        for key in rows[0]
    }
    write_layer(path, "zones", np.array(outlines), "MultiPolygon", crs, columns, survey.provenance)
