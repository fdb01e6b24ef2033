"""A labelled data set, whatever format it came in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np

from speckdet.errors import SpeckDetError

#: The class of an ignored region that covers every class.
ANY_CLASS = -1

Severity = Literal["error", "repaired", "warning"]


@dataclass(frozen=True)
class Labels:
    """The boxes of one image.

    Attributes:
        boxes: (N, 4) float64, x0, y0, x1, y1 in pixels.
        classes: (N,) int64, indices into the class names, or ANY_CLASS.
        ignored: (N,) bool: crowds and difficult objects, which count neither for nor against.
        areas: (N,) float64, which decide the size class: the file's figure, else the box's.
    """

    boxes: np.ndarray
    classes: np.ndarray
    ignored: np.ndarray
    areas: np.ndarray

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(
            self.boxes[index], self.classes[index], self.ignored[index], self.areas[index]
        )

    @property
    def objects(self) -> Self:
        return self[~self.ignored]


@dataclass(frozen=True)
class ImageInfo:
    width: int
    height: int
    bands: int
    dtype: str
    digest: str  # of the pixels
    resolution: float | None  # metres on the ground per pixel


@dataclass(frozen=True)
class Sample:
    path: Path
    image_id: int | str
    image: ImageInfo
    labels: Labels  # repaired, to train on
    truth: Labels  # as written, to score against, so that any COCO tool gives the same number


@dataclass(frozen=True)
class Problem:
    severity: Severity
    kind: str
    file: Path
    message: str
    where: str = ""  # "line 3", "annotation 17"
    split: str | None = None  # None: it concerns the whole set

    def __str__(self) -> str:
        return f"{self.file}{', ' if self.where else ''}{self.where}: {self.message}"


@dataclass
class Dataset:
    root: Path
    format: str
    classes: list[str]
    splits: dict[str, list[Sample]]
    #: Per split, the id that its own file gives each class, for writing COCO results.
    category_ids: dict[str, list[int | str]]
    problems: list[Problem] = field(default_factory=list)

    def split(self, name: str) -> list[Sample]:
        """The samples of a split. Raises if an error would make a result on it wrong."""
        parts = ["train", "val"] if name == "trainval" and name not in self.splits else [name]
        raise_errors([p for p in self.problems if p.split in (None, *parts)], self.root)
        samples = [sample for part in parts for sample in self.splits.get(part, [])]
        if not samples:
            found = ", ".join(split for split, held in self.splits.items() if held) or "none"
            raise SpeckDetError(f"{self.root} has no labelled {name} split. It has: {found}.")
        return samples


def raise_errors(problems: list[Problem], source: Path) -> None:
    errors = [f"  {problem}" for problem in problems if problem.severity == "error"]
    if len(errors) > 50:
        errors[50:] = [f"  and {len(errors) - 50} more, which `speckdet check` lists"]
    if errors:
        raise SpeckDetError("\n".join([f"{source} has errors:", *errors]))
