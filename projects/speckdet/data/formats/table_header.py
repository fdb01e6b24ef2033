"""The header of a table of labels: which columns hold the image, the shape and the class."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from speckdet.data.formats.fields import centred

# Headers count in lower case, and without what is no letter or digit.
_IMAGE = (
    "filename imagepath imagename imagefilename filepath file image img imgname imgpath path "
    "imageid"
)
_CLASS = (
    "class classname label labelname category categoryname species name type classid categoryid"
)


def _as_written(*values: float) -> Sequence[float]:
    return values


def _sized(*values: float) -> Sequence[float]:
    x, y, width, height = values
    return x, y, x + width, y + height


_CENTRES = ("xcenter ycenter", "centerx centery", "cx cy")
_SIZES = ("w h", "width height")
_POINTS = ("x y", "pixelx pixely", "xpx ypx", "px py", "col row", "column row", *_CENTRES)
_PLACES = ("longitude latitude", "lon lat", "long lat", "lng lat")
#: The columns that hold a shape, and how their numbers become an outline. The first that fit count.
SHAPES: dict[str, Callable[..., Sequence[float]]] = {
    **dict.fromkeys(
        ["xmin ymin xmax ymax", "minx miny maxx maxy", "left top right bottom"], _as_written
    ),
    **dict.fromkeys(["x1 y1 x2 y2 x3 y3 x4 y4", "x0 y0 x1 y1", "x1 y1 x2 y2"], _as_written),
    **{f"{xy} {wh}": centred for xy in _CENTRES for wh in _SIZES},
    **{f"{xy} {wh}": _sized for xy in ("x y", "xmin ymin", "left top") for wh in _SIZES},
    **dict.fromkeys(["bboxx bboxy bboxwidth bboxheight", "bbox"], _sized),
    **dict.fromkeys(["bounds", "geometry", *_POINTS, *_PLACES], _as_written),
}


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    image: str | None
    shape: str

    @property
    def is_on_ground(self) -> bool:
        return self.shape in _PLACES

    @property
    def has_points(self) -> bool:
        return self.shape in _POINTS + _PLACES

    @property
    def label(self) -> str | None:
        """The column that seems to hold the class."""
        alike = (name for name in self.names if re.search("class|label|categ|species", name))
        return next((name for name in _CLASS.split() if name in self.names), next(alike, None))


def find_header(text: str) -> Header | None:
    """A title may stand above it. Only points need no column for the image."""
    for number, line in enumerate(text[:65536].splitlines()[:10], start=1):
        for separator in ",;\t|":
            names = [plain(cell) for cell in line.split(separator)]
            image = next((name for name in _IMAGE.split() if name in names), None)
            shapes = [key for key in SHAPES if set(key.split()) <= set(names)]
            if shapes and image:
                return Header(number, separator, names, image, shapes[0])
            # Beside longitude and latitude, x and y may be in any CRS.
            points = [key for key in (*_PLACES, *_POINTS) if key in shapes]
            if points and shapes[0] in ("geometry", *points):
                return Header(number, separator, names, None, points[0])
    return None


def plain(header: str) -> str:
    return re.sub(r"\(.*\)|[^a-z0-9]", "", header.lower())
