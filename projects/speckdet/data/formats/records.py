"""Labels as a file states them, before they are checked against the images."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speckdet.data.dataset import ANY_CLASS, Labels, Problem, Severity
from speckdet.structures.shapes import areas


class Box(NamedTuple):
    corners: tuple[float, float, float, float]
    name: str | None  # None: an ignored region of any class
    ignored: bool
    where: str
    area: float = math.nan


@dataclass
class Record:
    """One image, and what its label file says of it."""

    image: Path
    source: Path
    boxes: list[Box] = field(default_factory=list)
    image_id: int | str | None = None
    size: tuple[float, float] | None = None  # width and height, if the file states them
    relative: bool = False  # the corners are fractions of the image's size

    def labels(self, index: Mapping[str, int], width: int = 1, height: int = 1) -> Labels:
        """`index` maps each spelling of a class name to its number."""
        boxes = np.array([box.corners for box in self.boxes], np.float64).reshape(-1, 4)
        if self.relative:
            # Six decimals can't say 8 px exactly, and 8.0001 px is another size class.
            boxes = (boxes * [width, height, width, height]).round(2)
        stated = np.array([box.area for box in self.boxes], np.float64)
        classes = [ANY_CLASS if box.name is None else index[box.name] for box in self.boxes]
        return Labels(
            boxes,
            np.array(classes, np.int64),
            np.array([box.ignored for box in self.boxes], bool),
            np.where(np.isnan(stated), areas(boxes), stated),
        )


@dataclass
class Reading:
    """Everything that a format's reader found."""

    splits: dict[str, list[Record]] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # declared class names, in order
    #: Per split, its file's (id, name) pairs. Where a name has several ids, the last is in use.
    category_ids: dict[str, list[tuple[int | str, str]]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def add(self, split: str, record: Record) -> None:
        self.splits.setdefault(split, []).append(record)

    def report(
        self,
        kind: str,
        file: Path,
        message: str,
        where: str = "",
        split: str | None = None,
        severity: Severity = "error",
    ) -> None:
        message = message.removeprefix(f"{file}: ")
        self.problems.append(Problem(severity, kind, file, message, where, split))

    def classes(self) -> tuple[list[str], dict[str, int]]:
        """The class names, declared ones first, and the number of each spelling."""
        used = {
            box.name
            for records in self.splits.values()
            for record in records
            for box in record.boxes
            if box.name is not None
        }
        spellings = [*self.names, *sorted(used, key=lambda name: (class_key(name), name))]
        first: dict[str, str] = {}
        for name in spellings:
            first.setdefault(class_key(name), name)
        numbers = {key: number for number, key in enumerate(first)}
        return list(first.values()), {name: numbers[class_key(name)] for name in spellings}


def class_key(name: str) -> str:
    """Names that differ only in case, or in spaces, hyphens and underscores, are one class."""
    return re.sub(r"[\s_-]+", " ", name.strip()).casefold()


def numbers(values: Iterable[Any]) -> list[float]:
    """Raises ValueError, naming the value, unless all are finite numbers."""
    parsed = []
    for value in values:
        try:
            parsed.append(float(value))
        except (TypeError, ValueError, OverflowError):
            hint = " Write decimals with a point, and no thousands mark." * ("," in str(value))
            raise ValueError(f"{str(value)[:40]!r} is not a number.{hint}") from None
        if not math.isfinite(parsed[-1]):
            raise ValueError(f"{value!r} is not a finite number.")
    return parsed


def flag(value: Any) -> bool:
    """A yes or no, as label files spell it."""
    text = str(value).strip().lower()
    if text in ("", "none", "nan", "false", "no", "unspecified"):
        return False
    return text in ("true", "yes") or numbers([text])[0] != 0


def enclosing(coordinates: list[float]) -> tuple[float, float, float, float]:
    """The box around the points x, y, x, y, ..."""
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)
