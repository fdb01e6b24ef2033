"""A data set's classes, from all the spellings in its label files."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from speckdet.data.formats.fields import numbers
from speckdet.data.formats.label_file import Annotation, ImageEntry, LabelFile
from speckdet.structures import rotated
from speckdet.structures.kinds import Kind
from speckdet.structures.labels import ANY_CLASS, Labels
from speckdet.structures.shapes import Shapes


class Classes(NamedTuple):
    names: list[str]
    numbers: dict[str, int]  # of each spelling

    @classmethod
    def of(cls, files: Sequence[LabelFile], images: Sequence[ImageEntry]) -> Self:
        """Those that the files declare come first, in their order."""
        used = {a.name for image in images for a in image.annotations if a.name is not None}
        declared = list(dict.fromkeys(name for file in files for name in file.class_names))
        if any(file.numbered_classes for file in files):
            declared = [str(number) for number in range(max(map(int, used), default=-1) + 1)]
        spellings = [*declared, *sorted(used, key=lambda name: (class_key(name), name))]
        first: dict[str, str] = {}
        for name in spellings:
            first.setdefault(class_key(name), name)
        numbers = {key: number for number, key in enumerate(first)}
        return cls(list(first.values()), {name: numbers[class_key(name)] for name in spellings})

    def labels(
        self, image: ImageEntry, shape: Kind, width: int = 1, height: int = 1, aspect: float = 1
    ) -> Labels:
        """An image's annotations as they are written, in its pixels. `aspect` is how much wider
        than high a pixel was, where they were drawn.
        """
        rows = image.annotations
        factors = (width, height) if image.relative else (1, 1)
        labels = Labels.from_outlines(
            [
                row.point if shape == "point" and row.point and not row.ignored else row.outline
                for row in rows
            ],
            classes=[ANY_CLASS if row.name is None else self.numbers[row.name] for row in rows],
            ignored=[row.ignored for row in rows],
        )
        if image.relative:
            # Six decimals can't say 8 px exactly, and 8.0001 px is another size class.
            labels = labels.scale(width, height).round(2)
        if shape == "oriented":
            labels = labels.as_kind(shape).with_geometry(_oriented(labels, rows, factors, aspect))
            return labels.with_fields(stated_areas=labels.areas.round(4))
        written = np.array([row.area for row in rows])
        areas = labels.areas
        # A mask fills some of its box. Tools also write the image's area, or a fraction of it.
        sound = (written <= 2 * areas + 16) & (written >= areas / 200)
        return labels.with_fields(stated_areas=np.where(sound, written, areas)).as_kind(shape)


def _oriented(
    upright: Labels, rows: Sequence[Annotation], factors: tuple[int, int], aspect: float
) -> np.ndarray:
    """The least rectangle around each polygon. Other rows stay as they are in `upright`."""
    geometry = upright.as_kind("oriented").rotated.copy()
    polygons = {n: points for n, row in enumerate(rows) if len(points := _polygon(row)) > 2}
    points = np.vstack([np.zeros((0, 2)), *polygons.values()]) * factors
    owners = np.repeat(np.arange(len(polygons)), [len(polygon) for polygon in polygons.values()])
    drawn = Shapes(rotated.around(points * (aspect, 1), owners))
    geometry[list(polygons)] = drawn.scale(1 / aspect, 1).rotated.round(4)
    return geometry


def _polygon(row: Annotation) -> np.ndarray:
    with suppress(TypeError, ValueError):  # COCO's tools leave all sorts under "segmentation".
        if len(row.outline) == 4 and row.rings:
            return np.reshape(numbers(np.hstack(row.rings).tolist()), (-1, 2))
    return np.reshape(row.outline, (-1, 2))


def class_key(name: str) -> str:
    """Names that differ only in case, in spaces, hyphens and underscores, or in how Unicode
    spells a letter, are one class.
    """
    name = unicodedata.normalize("NFKC", name)
    return re.sub(r"[\s_-]+", " ", name.strip()).casefold()
