"""A table with one box in each row, as DeepForest, TensorFlow and Kaggle sets have it."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from speckdet.data.formats.fields import IGNORE_FIELDS, flag, numbers
from speckdet.data.formats.label_file import Annotation, Hints, ImageEntry, LabelFile
from speckdet.errors import SpeckDetError
from speckdet.files import read_start, read_text

# Headers count in lower case, and without what is no letter or digit.
_IMAGE = (
    "filename imagepath imagename imagefilename filepath file image img imgname imgpath path "
    "imageid"
)
_CLASS = (
    "class classname label labelname category categoryname species name type classid categoryid"
)
_SIZES = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height"))


def _corners(values: list[float]) -> Sequence[float]:
    return values


def _sized(values: list[float]) -> Sequence[float]:
    x, y, width, height = values
    return x, y, x + width, y + height


def _centred(values: list[float]) -> Sequence[float]:
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


#: The columns that hold a shape, and how their numbers become an outline.
_SHAPES: dict[str, Callable[[list[float]], Sequence[float]]] = {
    **dict.fromkeys(
        ["xmin ymin xmax ymax", "minx miny maxx maxy", "left top right bottom"], _corners
    ),
    **dict.fromkeys(["x1 y1 x2 y2 x3 y3 x4 y4", "x0 y0 x1 y1", "x1 y1 x2 y2"], _corners),
    **{
        f"{xy} {wh}": _centred
        for xy in ("xcenter ycenter", "centerx centery", "cx cy")
        for wh in ("w h", "width height")
    },
    **{
        f"{xy} {wh}": _sized
        for xy in ("x y", "xmin ymin", "left top")
        for wh in ("w h", "width height")
    },
    **dict.fromkeys(["bboxx bboxy bboxwidth bboxheight", "bbox"], _sized),
    **dict.fromkeys(["bounds", "geometry"], _corners),
}


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    image: str
    shape: str


def recognises(path: Path) -> bool:
    start = read_start(path).decode("utf-8", "replace")
    return bool(re.search("image|img|file|path", start[:4096], re.I) and _header(start))


def read(path: Path, hints: Hints) -> LabelFile:
    text = read_text(path)
    if not (header := _header(text)):
        raise SpeckDetError(
            f"{path}: no header names an image and a box, as `filename,xmin,ymin,xmax,ymax,class` "
            "does. Add one."
        )
    file, names = LabelFile(path, class_names=hints.class_names), header.names
    wanted = [_plain(hints.class_field)] if hints.class_field else _CLASS.split()
    label = next((name for name in wanted if name in names), None)
    if label is None and not hints.class_field:
        label = next((name for name in names if re.search("class|label|categ|species", name)), None)
    if label is None and wanted != ["none"]:
        if hints.class_field:
            raise SpeckDetError(
                f"{path}: it has no column {hints.class_field}. Correct --class-field."
            )
        file.report(
            "unnamed-classes",
            'it has no "class" column, so its boxes are all "object".',
            severity="warning",
        )
    images: dict[str, ImageEntry] = {}
    boxless: dict[str | None, list[str]] = defaultdict(list)
    rows = csv.reader(
        io.StringIO(text, newline=""), delimiter=header.separator, skipinitialspace=True
    )
    try:
        for cells in rows:
            if (
                rows.line_num > header.line
                and "".join(cells).strip()
                and list(map(_plain, cells)) != names
            ):
                try:
                    where = f"line {rows.line_num}"
                    boxless[_add_row(cells, header, label, images, where)].append(where)
                except ValueError as error:
                    file.report("bad-line", str(error), f"line {rows.line_num}")
    except csv.Error as error:
        raise SpeckDetError(
            f"{path}: line {rows.line_num} is broken ({error}). Check its quotes."
        ) from error
    file.images = list(images.values())
    for name in {row.name for image in file.images for row in image.annotations} & boxless.keys():
        for where in boxless[name]:
            file.report(
                "bad-line", "it has a class but no box. Fill that in, or clear the class.", where
            )
    outlines = [row.outline for image in file.images for row in image.annotations]
    relative = bool(outlines) and max(map(max, outlines)) <= 1.5
    for image in file.images:
        image.relative = relative
    if relative and header.shape.startswith("x y "):
        raise SpeckDetError(
            f"{path}: its x and y are fractions, which may be centres or corners. Name the columns "
            "x_center and y_center, or left and top."
        )
    # Read as sizes, corners would each be more than twice as far out as the box begins.
    if (
        header.shape == "bbox"
        and len(outlines) > 4
        and all(o[2] > 2 * o[0] and o[3] > 2 * o[1] for o in outlines)
    ):
        raise SpeckDetError(
            f"{path}: bbox should be x, y, width, height, but its numbers look like two corners. "
            "If they are, name the column bounds."
        )
    return file


def _add_row(
    cells: list[str], header: _Header, label: str | None, images: dict[str, ImageEntry], where: str
) -> str:
    """Returns the row's class if it has no box."""
    if "".join(cells[len(header.names) :]).strip():
        raise ValueError(
            f"it has {len(cells)} cells under {len(header.names)} headers. Put quotes around "
            f"cells that hold {header.separator!r}."
        )
    row = dict.fromkeys(header.names, "") | dict(zip(header.names, map(str.strip, cells)))
    if not (name := row[header.image].replace("\\", "/")):
        raise ValueError("it names no image. Fill that in, or delete the row.")

    def number_in(
        cell: str,
    ) -> str:  # Spreadsheets that separate by semicolons have decimal commas.
        if header.separator != "," and re.fullmatch(
            r"-?[1-9]\d{0,2},\d{3}"
            if header.separator != ";"
            else r"-?[1-9]\d{0,2},\d{3}|[1-9]\.\d{3}",
            cell,
        ):
            raise ValueError(
                f"{cell} may have a decimal mark or a thousands mark. Write decimals with a "
                "point, and no thousands mark."
            )
        return cell.replace(",", ".") if header.separator != "," and "." not in cell else cell

    image, columns = images.setdefault(name, ImageEntry(name=name)), header.shape.split()
    image.split = next((row[key] for key in ("split", "subset", "set") if key in row), "")
    size = next(
        (pair for pair in _SIZES if all(row.get(c) and c not in columns for c in pair)), None
    )
    if not any(row[column].lower() not in ("", "na", "nan", "[]") for column in columns):
        return row[label] if label else ""  # An image with no objects.
    if len(columns) == 1:
        values = numbers(re.findall(r"-?[\d.]+(?:e[-+]?\d+)?", row[columns[0]]))
        if len(values) < 4 or len(values) % 2 or (columns == ["bbox"] and len(values) > 4):
            raise ValueError(f"{row[columns[0]][:60]!r} is no box. Write it as four numbers.")
    else:
        values = numbers(number_in(row[column]) for column in columns)
    outline = _SHAPES[header.shape](values)
    if size:
        width, height = numbers(number_in(row[column]) for column in size)
        own = (
            abs(outline[2] - outline[0] - width) <= 1 and abs(outline[3] - outline[1] - height) <= 1
        )
        if width and height and not own:  # Some tables give the box's size under these names.
            image.size = width, height
    if label and not row[label]:
        raise ValueError("its class is empty. Fill it in.")
    ignored = any(flag(row.get(column, "")) for column in IGNORE_FIELDS)
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", row[label]) if label else "object"
    image.annotations.append(Annotation(outline, text, ignored, where))
    return ""


def _header(text: str) -> _Header | None:
    """A title may stand above it."""
    for number, line in enumerate(text[:65536].splitlines()[:10], start=1):
        for separator in ",;\t|":
            names = [_plain(cell) for cell in line.split(separator)]
            image = next((name for name in _IMAGE.split() if name in names), None)
            shape = next((key for key in _SHAPES if set(key.split()) <= set(names)), None)
            if image and shape:
                return _Header(number, separator, names, image, shape)
    return None


def _plain(header: str) -> str:
    return re.sub(r"\(.*\)|[^a-z0-9]", "", header.lower())
