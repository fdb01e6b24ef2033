"""The header of a table of labels: which columns hold the image and the shape.

A column means what its whole header says. Case, spaces, punctuation and a unit of pixels or
degrees don't count, so `X Min (px)` is `xmin`.
"""

import csv
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from speckdet.data.formats.fields import centred, plain

_IMAGE = (
    "filename imagepath imagename imagefilename filepath file image img imgname imgpath path "
    "imageid"
)
_UNIT = re.compile(r"(?<=\w)[\s_(\[]+(px|pixels?|deg|degrees|°)[)\]\s]*$", re.I)


def _as_written(*values: float) -> Sequence[float]:
    return values


def _sized(*values: float) -> Sequence[float]:
    x, y, width, height = values
    return x, y, x + width, y + height


_CENTRES = ("xcenter ycenter", "centerx centery", "xcentre ycentre", "centrex centrey", "cx cy")
_SIZES = ("w h", "width height")
POINTS = ("x y", "pixelx pixely", "xpx ypx", "px py", "col row", "column row", *_CENTRES)
PLACES = ("longitude latitude", "lon lat", "long lat", "lng lat")
#: The columns that hold a shape, and how their numbers become an outline. The first that fit count.
LAYOUTS: dict[str, Callable[..., Sequence[float]]] = {
    **dict.fromkeys(
        ["xmin ymin xmax ymax", "minx miny maxx maxy", "left top right bottom"], _as_written
    ),
    **dict.fromkeys(["x1 y1 x2 y2 x3 y3 x4 y4", "x0 y0 x1 y1", "x1 y1 x2 y2"], _as_written),
    **{f"{xy} {wh}": centred for xy in _CENTRES for wh in _SIZES},
    **{f"{xy} {wh}": _sized for xy in ("x y", "xmin ymin", "left top") for wh in _SIZES},
    **dict.fromkeys(["bboxx bboxy bboxwidth bboxheight", "bbox"], _sized),
    **dict.fromkeys(["bounds", "geometry", "wkt", *POINTS], _as_written),
}


class Header(NamedTuple):
    line: int
    separator: str
    #: As they are written, and as they are matched.
    titles: list[str]
    names: list[str]
    image: str | None
    #: Keys of LAYOUTS, or one of PLACES. The first gives the shape, and others have to agree.
    layouts: list[str]

    @property
    def is_on_ground(self) -> bool:
        return any(layout in PLACES for layout in self.layouts)

    @property
    def has_points(self) -> bool:
        return self.layouts[0] in POINTS + PLACES

    def fields_beside(self, columns: Collection[str | None]) -> dict[str, str]:
        """The names of the other columns, by their titles in lower case with underscores."""
        return {
            _field_name(title): name
            for name, title in zip(self.names, self.titles)
            if name and name not in columns
        }

    @property
    def states_unit(self) -> bool:
        columns = self.layouts[0].split()
        return any(_UNIT.search(self.titles[self.names.index(name)]) for name in columns)


def find_header(text: str) -> Header | None:
    """A title may stand above it. Only points need no column for the image."""
    for number, line in enumerate(text[:65536].splitlines()[:10], start=1):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if header := _header(number, separator, [cell.strip() for cell in cells]):
                return header
    return None


def _header(line: int, separator: str, titles: list[str]) -> Header | None:
    names = [column_name(title) for title in titles]
    images = (name + ending for name in _IMAGE.split() for ending in ("", "s"))
    image = next((name for name in images if name in names), None)
    header = Header(line, separator, titles, names, image, layouts_in(names))
    if image and header.layouts:
        return header
    places = [layout for layout in PLACES if set(layout.split()) <= set(names)]
    has_boxes = any(layout not in ("geometry", "wkt", *POINTS) for layout in header.layouts)
    if places and not has_boxes:  # Beside longitude and latitude, x and y may be in any CRS.
        return header._replace(layouts=places[:1])
    if any(layout in POINTS for layout in header.layouts) and not has_boxes:
        return header._replace(layouts=sorted(header.layouts, key=lambda key: key not in POINTS))
    return None


def layouts_in(names: Collection[str]) -> list[str]:
    """Those that the names make up, with no name in two."""
    free = set(names)
    layouts = []
    for layout in LAYOUTS:
        if free >= set(layout.split()):
            layouts.append(layout)
            free -= set(layout.split())
    return layouts


def column_name(title: str) -> str:
    return plain(_UNIT.sub("", title))


def _field_name(title: str) -> str:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", title)
    return "_".join(re.findall(r"[^\W_]+", spaced.lower()))
