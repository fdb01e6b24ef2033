"""The shapes in the cells of a table. All functions raise ValueError, with the remedy."""

import ast
import re
from collections.abc import Mapping, Sequence

import shapely

from speckdet.data.formats.fields import numbers
from speckdet.data.formats.table_header import LAYOUTS, Header, column_name, layouts_in

Row = Mapping[str, str]
Outline = Sequence[float]


def is_blank(cell: str) -> bool:
    return cell.lower() in ("", "na", "nan", "[]", "{}")


def numbers_in(row: Row, columns: Sequence[str], header: Header) -> list[float]:
    return numbers(_with_decimal_point(row[column], header) for column in columns)


def _with_decimal_point(cell: str, header: Header) -> str:
    """Spreadsheets that separate by semicolons have decimal commas."""
    if header.separator == ",":
        return cell
    unclear = r"-?[1-9]\d{0,2},\d{3}" + (r"|[1-9]\.\d{3}" if header.separator == ";" else "")
    if re.fullmatch(unclear, cell) and not header.is_on_ground:
        raise ValueError(
            f"{cell} may have a decimal mark or a thousands mark. Write decimals with a point, "
            "and no thousands mark."
        )
    return cell if "." in cell else cell.replace(",", ".")


def outlines_in(row: Row, layout: str, header: Header) -> list[Outline]:
    """One for each object: none if the cells are empty, and several for a multipolygon."""
    columns = layout.split()
    if all(is_blank(row[column]) for column in columns):
        return []
    if len(columns) > 1:
        return [LAYOUTS[layout](*numbers_in(row, columns, header))]
    cell = row[layout]
    if cell[0].isalpha():
        return _from_wkt(cell)
    if cell[0] == "{":
        return [_from_keys(cell)]
    values = numbers(re.findall(r"[^\s,;()\[\]]+", cell))
    if len(values) < 4 or len(values) % 2 or (layout in ("bbox", "bounds") and len(values) > 4):
        raise ValueError(f"{cell[:60]!r} is no box. Write it as four numbers.")
    return [LAYOUTS[layout](*values)]


def _from_wkt(cell: str) -> list[Outline]:
    try:
        parts = shapely.get_parts(shapely.from_wkt(cell))
    except (shapely.errors.GEOSException, NotImplementedError) as error:
        raise ValueError(f"{cell[:60]!r} is not valid WKT ({error}). Export it again.") from None
    if any(part.geom_type not in ("Point", "Polygon") for part in parts):
        raise ValueError(f"{cell[:60]!r} is no polygon and no point. Draw it as one.")
    return [numbers(shapely.get_coordinates(part).ravel()) for part in parts if not part.is_empty]


def _from_keys(cell: str) -> Outline:
    """Such as {"left": 4, "top": 6, "width": 8, "height": 12}. The keys are read as headers are."""
    try:
        values = {column_name(key): value for key, value in ast.literal_eval(cell).items()}
    except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError, MemoryError):
        values = {}
    layouts = layouts_in(values)
    if not layouts or len(layouts[0].split()) != len(values) or len(values) == 1:
        raise ValueError(
            f"{cell[:60]!r} is no box. Give it the keys left, top, width and height, and no others."
        )
    return LAYOUTS[layouts[0]](*numbers(values[key] for key in layouts[0].split()))
