"""A table with one box or point in each row, as DeepForest, TensorFlow and Kaggle sets have it."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from speckdet.data.formats.fields import IGNORE_FIELDS, flag, plain
from speckdet.data.formats.label_file import Annotation, GroundLayer, Hints, ImageEntry, LabelFile
from speckdet.data.formats.spare_columns import MOST_PIXELS, may_be_geometry
from speckdet.data.formats.table_cells import Outline, Row, is_blank, numbers_in, outlines_in
from speckdet.data.formats.table_header import Header, find_header
from speckdet.errors import SpeckDetError
from speckdet.files import first_bytes, read_text
from speckdet.imagery.geo.footprints import LONLAT
from speckdet.structures.shapes import Shapes

#: The image's size. Some tables give the box's under the last two.
_SIZES = ("imagewidth imageheight", "imgwidth imgheight", "width height", "w h")
_SPLITS = ("split", "subset", "set")
#: Each row, by its place in the file.
Rows = dict[str, Row]


def recognises(path: Path) -> bool:
    return _header_of(path) is not None


def holds_points(path: Path) -> bool:
    header = _header_of(path)
    return header is not None and header.has_points


def _header_of(path: Path) -> Header | None:
    start = first_bytes(path).decode("utf-8-sig", "replace")
    # Most text files of a set are lines of numbers, and there may be 100,000 of them.
    has_a_header_word = re.search("image|img|file|path|x|lat|row", start[:4096], re.I)
    return find_header(start) if has_a_header_word else None


def read(path: Path, hints: Hints) -> LabelFile:
    text = read_text(path)
    header = find_header(text)
    if not header and '{""' in text:
        raise SpeckDetError(
            f"{path}: its shapes are JSON inside its cells, which can't be read. Export the labels "
            "again: from Label Studio as JSON, and from VIA or another tool as COCO."
        )
    if not header:
        first_line = text.strip().partition("\n")[0].strip()
        raise SpeckDetError(
            f"{path}: no header names an image and a box, as `filename,xmin,ymin,xmax,ymax,class` "
            "does, or a point, as `filename,x,y` and `longitude,latitude` do. It begins with "
            f"{first_line[:120]!r}. Name the columns so, with pixels or fractions in them."
        )
    file = LabelFile(path, class_names=hints.class_names)
    rows = dict(_rows(file, header, text))
    for name in " ".join(header.layouts).split():
        if header.names.count(name) > 1:
            raise SpeckDetError(f"{path}: two columns are called {name}. Rename or delete one.")
    if header.is_on_ground:
        file.layers = [_layer(file, header, rows)]
    else:
        file.images = _images(file, header, rows)
        _check_spare_columns(file, header, hints.class_field)
        _settle_units(file, header)
    return file


def _rows(file: LabelFile, header: Header, text: str) -> Iterator[tuple[str, Row]]:
    lines = io.StringIO(text, newline="")
    for _ in range(header.line):
        lines.readline()
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    names = header.names
    while True:
        where = f"line {header.line + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise SpeckDetError(
                f"{file.path}: {where} is broken ({error}). Check its quotes."
            ) from error
        if not any(cells) or cells[1:] == header.titles[1:]:  # Joined tables repeat their header.
            continue
        if any("\n" in cell and cell.count(header.separator) >= len(names) - 1 for cell in cells):
            file.report("bad-line", "its quotes take in the next rows. Remove them.", where)
        elif any(cells[len(names) :]):
            message = (
                f"it has {len(cells)} cells under {len(names)} headers. Put quotes around "
                f"cells that hold {header.separator!r}."
            )
            file.report("bad-line", message, where)
        else:
            yield where, dict.fromkeys(names, "") | dict(zip(names, cells))


def _check_spare_columns(file: LabelFile, header: Header, class_field: str | None) -> None:
    """No column that may change a shape is passed over."""
    objects = [(image.name, row) for image in file.images for row in image.annotations]
    titles = []
    for field, column in _spare_fields(header).items():
        if field in IGNORE_FIELDS or plain(field) == plain(class_field or ""):
            continue
        filled = [
            (name, row) for name, row in objects if not is_blank(file.cells[row.where][field])
        ]
        cells = [file.cells[row.where][field] for _, row in filled]
        images = [name for name, _ in filled]
        if may_be_geometry(field, cells, images, [row.outline for _, row in filled]):
            titles.append(f'"{header.titles[header.names.index(column)]}"')
    if titles:
        raise SpeckDetError(
            f"{file.path}: its shapes are read from {header.layouts[0].replace(' ', ', ')}, but "
            f"{' and '.join(titles)} may be a part of them, such as a size or an angle. If so, "
            "write boxes under left, top, width, height, and turned ones as their corners, under "
            "x1, y1, x2, y2, x3, y3, x4, y4. If not, delete each such column, or pass the one "
            "that is the class as --class-field."
        )


def _spare_fields(header: Header) -> dict[str, str]:
    taken = [header.image, *_SPLITS, *" ".join([*header.layouts, *_SIZES]).split()]
    return header.fields_beside(taken)


def _images(file: LabelFile, header: Header, rows: Rows) -> list[ImageEntry]:
    """With no column for the image, the table is for the image of its own name."""
    images = {} if header.image else {file.path.name: ImageEntry(name=file.path.name)}
    fields = _spare_fields(header)
    for where, row in rows.items():
        try:
            name = row[header.image].replace("\\", "/") if header.image else file.path.name
            if not name:
                raise ValueError("it names no image. Fill that in, or delete the row.")
            image = images.setdefault(name, ImageEntry(name=name))
            image.split = next((row[key] for key in _SPLITS if key in row), "")
            if outlines := _outlines(row, header):
                image.size = _image_size(row, header, outlines[0]) or image.size
                ignored = any(flag(row.get(column, "")) for column in IGNORE_FIELDS)
                image.annotations += [Annotation(xy, "object", ignored, where) for xy in outlines]
            file.cells[where] = {field: row[column] for field, column in fields.items()}
        except ValueError as error:
            file.report("bad-line", str(error), where)
    return list(images.values())


def _outlines(row: Row, header: Header) -> list[Outline]:
    """A table may give a shape twice, as corners and as a polygon. The two have to agree."""
    first, *others = header.layouts
    outlines = outlines_in(row, first, header)
    for layout in others:
        if again := outlines_in(row, layout, header):
            box = Shapes.from_outlines(outlines).grown(1).boxes[:1]
            centres = Shapes.from_outlines(again).centres
            if not len(box) or (centres < box[:, :2]).any() or (centres > box[:, 2:]).any():
                raise ValueError(
                    f'"{first}" and "{layout}" give different places. Rename or delete the '
                    "columns that are not the object's shape in pixels."
                )
    return outlines


def _image_size(row: Row, header: Header, outline: Outline) -> tuple[float, float] | None:
    used = " ".join(header.layouts).split()
    for columns in map(str.split, _SIZES):
        if all(row.get(column) and column not in used for column in columns):
            width, height = numbers_in(row, columns, header)
            is_the_boxes = (
                abs(max(outline[::2]) - min(outline[::2]) - width) <= 1
                and abs(max(outline[1::2]) - min(outline[1::2]) - height) <= 1
            )
            return (width, height) if width and height and not is_the_boxes else None
    return None


def _settle_units(file: LabelFile, header: Header) -> None:
    outlines = [tuple(row.outline) for image in file.images for row in image.annotations]
    if not outlines:
        return
    relative = max(map(max, outlines)) <= 1.5
    for image in file.images:
        image.relative = relative
    file.unit_is_unstated = not (relative or header.states_unit)
    if relative and header.layouts[0].startswith("x y "):
        raise SpeckDetError(
            f"{file.path}: its x and y are fractions, which may be centres or corners. Name the "
            "columns x_center and y_center, or left and top."
        )
    # Read as sizes, corners would each be more than twice as far out as the box begins.
    boxes = Shapes.from_outlines(outlines).boxes
    if header.layouts[0] == "bbox" and len(boxes) > 4 and (boxes[:, 2:] > 2 * boxes[:, :2]).all():
        raise SpeckDetError(
            f"{file.path}: bbox should be x, y, width, height, but its numbers look like two "
            "corners. If they are, name the column bounds."
        )
    corners = boxes.reshape(-1, 2)
    spread = np.ptp(corners, axis=0).max()
    if len(set(outlines)) > 1 and (
        spread < (0.01 if relative else 1) or abs(corners).max() > MOST_PIXELS
    ):
        raise SpeckDetError(
            f"{file.path}: its numbers look like places on a map, not pixels. If they are points "
            "in degrees, name the columns longitude and latitude. Else save it as a GeoPackage."
        )


def _layer(file: LabelFile, header: Header, rows: Rows) -> GroundLayer:
    columns = header.layouts[0].split()
    places = []
    kept = []
    for where, row in rows.items():
        try:
            longitude, latitude = numbers_in(row, columns, header)
            if abs(longitude) > 360 or abs(latitude) > 90:
                raise ValueError("it is no longitude and latitude. Write them in decimal degrees.")
        except ValueError as error:
            file.report("bad-line", str(error), where)
            continue
        places.append((longitude, latitude))
        kept.append(row)
    fields = {
        field: np.array([row[column] for row in kept], object)
        for field, column in header.fields_beside(columns).items()
    }
    return GroundLayer(file.path.stem, LONLAT, shapely.points(np.reshape(places, (-1, 2))), fields)
