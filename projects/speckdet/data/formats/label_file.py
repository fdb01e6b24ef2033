"""What a reader reports: the content of one label file, as it is written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.crs import CRS

from speckdet.data.problems import Problems, Severity


class Hints(NamedTuple):
    """What a data set says outside its label files."""

    class_names: Sequence[str] = ()
    keypoints: bool = False  # YOLO lines end in keypoints, and so are no polygons
    class_field: str | None = None  # as the user has named it


class Annotation(NamedTuple):
    #: x, y, x, y and so on. Two points are a box's corners, and more are a polygon. One is a point.
    outline: Sequence[float]
    name: str | None  # None: an ignored region of any class
    ignored: bool
    where: str
    area: float = math.nan
    #: It is turned, in a form that has always been meant as an oriented box.
    oriented: bool = False
    #: What the file also has beside a box: its polygons, and its keypoint.
    rings: Sequence[Sequence[float]] = ()
    point: Sequence[float] = ()


@dataclass
class ImageEntry:
    """What a file says of one image."""

    annotations: list[Annotation] = field(default_factory=list)
    name: str = ""  # the image's path, if the file states it
    id: int | str | None = None
    size: tuple[float, float] | None = None  # width and height, if the file states them
    relative: bool = False  # the outlines are fractions of the image's size
    labelled: bool = True  # False: the file lists it, but nobody has looked at it
    split: str = ""  # as the file spells it, if it states one


class GroundLayer(NamedTuple):
    """Shapes on the ground, for whichever scenes they lie on."""

    name: str
    crs: CRS
    geometries: np.ndarray  # of shapely's, one for each feature; None where it is broken
    fields: dict[str, np.ndarray]  # by their names in lower case


@dataclass
class LabelFile:
    path: Path
    images: list[ImageEntry] = field(default_factory=list)
    layers: list[GroundLayer] = field(default_factory=list)
    #: Of a table: the cells that may hold the class, by the row's place in the file and by field.
    cells: dict[str, dict[str, str]] = field(default_factory=dict)
    unit_is_unstated: bool = False  # of a table whose numbers are taken for pixels
    class_names: Sequence[str] = ()  # those that it declares, in order
    numbered_classes: bool = False  # its classes have no names, and are counted from 0
    #: Its own (id, name) pairs. Where a name has several ids, the last is in use.
    category_ids: list[tuple[int | str, str]] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)

    def report(
        self, kind: str, message: str, where: str = "", severity: Severity = "error"
    ) -> None:
        self.problems.report(kind, self.path, message, where, severity=severity)
