"""A table with one box or point in each row, as DeepForest, TensorFlow and Kaggle sets have it."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from speckdet.data.formats.fields import IGNORE_FIELDS, flag, numbers
from speckdet.data.formats.label_file import Annotation, GroundLayer, Hints, ImageEntry, LabelFile
from speckdet.data.formats.table_header import SHAPES, Header, find_header, plain
from speckdet.errors import SpeckDetError
from speckdet.files import read_start, read_text
from speckdet.imagery.geo.footprints import LONLAT

_SIZES = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height"))
Row = dict[str, str]


def recognises(path: Path) -> bool:
    return _header_of(path) is not None


def holds_points(path: Path) -> bool:
    header = _header_of(path)
    return header is not None and header.has_points


def _header_of(path: Path) -> Header | None:
    start = read_start(path).decode("utf-8", "replace")
    return (
        find_header(start)
        if re.search("image|img|file|path|x|lat|row", start[:4096], re.I)
        else None
    )


def read(path: Path, hints: Hints) -> LabelFile:
    text = read_text(path)
    if not (header := find_header(text)):
        raise SpeckDetError(
            f"{path}: no header names an image and a box, as `filename,xmin,ymin,xmax,ymax,class` "
            "does, or a point, as `filename,x,y` and `longitude,latitude` do. Add one."
        )
    file = LabelFile(path, class_names=hints.class_names)
    if header.is_on_ground:
        file.layers = [_layer(file, header, list(_rows(file, header, text)))]
        return file
    label = _class_column(file, header, hints)
    images = dict[str, ImageEntry]()
    boxless: dict[str, list[str]] = defaultdict(list)
    for where, row in _rows(file, header, text):
        try:
            if not (name := row[header.image].replace("\\", "/") if header.image else path.name):
                raise ValueError("it names no image. Fill that in, or delete the row.")
            image = images.setdefault(name, ImageEntry(name=name))
            boxless[_add_row(row, header, label, image, where)].append(where)
        except ValueError as error:
            file.report("bad-line", str(error), where)
    file.images = list(images.values()) or ([] if header.image else [ImageEntry(name=path.name)])
    for name in {
        str(row.name) for image in file.images for row in image.annotations
    } & boxless.keys():
        for where in boxless[name]:
            file.report(
                "bad-line", "it has a class but no box. Fill that in, or clear the class.", where
            )
    _settle_units(file, header)
    return file


def _class_column(file: LabelFile, header: Header, hints: Hints) -> str | None:
    if not hints.class_field:
        if header.label is None:
            message = 'it has no "class" column, so its shapes are all "object".'
            file.report("unnamed-classes", message, severity="warning")
        return header.label
    if (wanted := plain(hints.class_field)) in header.names:
        return wanted
    if wanted != "none":
        raise SpeckDetError(
            f"{file.path}: it has no column {hints.class_field}. Correct --class-field."
        )
    return None


def _rows(file: LabelFile, header: Header, text: str) -> Iterator[tuple[str, Row]]:
    """Each with its place in the file."""
    lines = csv.reader(
        io.StringIO(text, newline=""), delimiter=header.separator, skipinitialspace=True
    )
    names = header.names
    try:
        for cells in lines:
            where = f"line {lines.line_num}"
            is_header = lines.line_num <= header.line or list(map(plain, cells)) == names
            if is_header or not "".join(cells).strip():
                continue
            if "".join(cells[len(names) :]).strip():
                message = (
                    f"it has {len(cells)} cells under {len(names)} headers. Put quotes around "
                    f"cells that hold {header.separator!r}."
                )
                file.report("bad-line", message, where)
            else:
                yield where, dict.fromkeys(names, "") | dict(zip(names, map(str.strip, cells)))
    except csv.Error as error:
        raise SpeckDetError(
            f"{file.path}: line {lines.line_num} is broken ({error}). Check its quotes."
        ) from error


def _number_in(cell: str, header: Header) -> str:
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


def _add_row(row: Row, header: Header, label: str | None, image: ImageEntry, where: str) -> str:
    """Returns the row's class if it has no box."""
    columns = header.shape.split()
    image.split = next((row[key] for key in ("split", "subset", "set") if key in row), "")
    size = next(
        (pair for pair in _SIZES if all(row.get(c) and c not in columns for c in pair)), None
    )
    if not any(row[column].lower() not in ("", "na", "nan", "[]") for column in columns):
        return row[label] if label else ""  # An image with no objects.
    if len(columns) == 1:
        cell = row[columns[0]]
        values = numbers(re.findall(r"-?[\d.]+(?:e[-+]?\d+)?", cell))
        least = 2 if cell.upper().startswith("POINT") else 4
        if len(values) < least or len(values) % 2 or (columns == ["bbox"] and len(values) != 4):
            raise ValueError(f"{cell[:60]!r} is no box. Write it as four numbers.")
    else:
        values = numbers(_number_in(row[column], header) for column in columns)
    outline = SHAPES[header.shape](*values)
    if size:
        width, height = numbers(_number_in(row[column], header) for column in size)
        sides = np.subtract(outline[2:4] or outline, outline[:2])
        # Some tables give the box's size under these names.
        if width and height and abs(sides - [width, height]).max() > 1:
            image.size = width, height
    if label and not row[label]:
        raise ValueError("its class is empty. Fill it in.")
    ignored = any(flag(row.get(column, "")) for column in IGNORE_FIELDS)
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", row[label]) if label else "object"
    image.annotations.append(Annotation(outline, text, ignored, where))
    return ""


def _settle_units(file: LabelFile, header: Header) -> None:
    outlines = [row.outline for image in file.images for row in image.annotations]
    relative = bool(outlines) and max(map(max, outlines)) <= 1.5
    for image in file.images:
        image.relative = relative
    if relative and header.shape.startswith("x y "):
        raise SpeckDetError(
            f"{file.path}: its x and y are fractions, which may be centres or corners. Name the "
            "columns x_center and y_center, or left and top."
        )
    # Read as sizes, corners would each be more than twice as far out as the box begins.
    if (
        header.shape == "bbox"
        and len(outlines) > 4
        and all(o[2] > 2 * o[0] and o[3] > 2 * o[1] for o in outlines)
    ):
        raise SpeckDetError(
            f"{file.path}: bbox should be x, y, width, height, but its numbers look like two "
            "corners. If they are, name the column bounds."
        )
    if header.has_points and len(set(outlines)) > 1:
        spread = np.ptp(outlines, axis=0).max()
        if spread < (0.01 if relative else 1) or abs(np.array(outlines)).max() > 2e5:
            raise SpeckDetError(
                f"{file.path}: its points look like places on a map, not pixels. If they are "
                "degrees, name the columns longitude and latitude. Else save them as a GeoPackage."
            )


def _layer(file: LabelFile, header: Header, rows: list[tuple[str, Row]]) -> GroundLayer:
    columns = header.shape.split()
    places = []
    kept = []
    for where, row in rows:
        try:
            longitude, latitude = numbers(_number_in(row[column], header) for column in columns)
            if abs(longitude) > 360 or abs(latitude) > 90:
                raise ValueError("it is no longitude and latitude. Write them in decimal degrees.")
        except ValueError as error:
            file.report("bad-line", str(error), where)
            continue
        places.append((longitude, latitude))
        kept.append(row)
    names = [name for name in header.names if name and name not in columns]
    fields = {name: np.array([row[name] for row in kept], object) for name in names}
    return GroundLayer(file.path.stem, LONLAT, shapely.points(np.reshape(places, (-1, 2))), fields)
