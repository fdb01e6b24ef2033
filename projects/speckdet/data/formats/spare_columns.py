"""Whether a column that a table's shapes are not read from may still be a part of them.

Beside points, numbers may be a size, and beside boxes an angle, under any header. So they are in
doubt until their values or their header show them to be something else.
"""

import re
from collections.abc import Sequence

import numpy as np

from speckdet.data.formats.class_field import CLASS_WORDS
from speckdet.structures.shapes import Shapes

#: The last word of a header that says what its numbers are. Metres are no pixels.
_EXPLAINED = re.compile(r"id|score|conf|confidence|area|m|lon|longitude|lat|latitude")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
#: So many rows have to fit a pattern before it is more than chance.
_BEYOND_CHANCE = 3
#: Larger numbers are places on a map.
MOST_PIXELS = 2e5


def may_be_geometry(
    field: str, cells: Sequence[str], images: Sequence[str], outlines: Sequence[Sequence[float]]
) -> bool:
    """For the rows that have both a shape and a value: that value, the image, and the shape."""
    if not cells or min(map(len, outlines)) > 4:  # Polygons lack nothing.
        return False
    if _lists_numbers(cells[0]):
        return True
    last_word = field.rpartition("_")[2]
    if _EXPLAINED.fullmatch(last_word) or CLASS_WORDS.match(last_word):
        return False
    texts = [cell.replace(",", ".").rstrip("°px ") for cell in cells]
    if not all(map(_NUMBER.fullmatch, texts)):
        return False
    values = np.array(texts, float)
    shapes = Shapes.from_outlines(outlines)
    if _are_flags(values) or _count_rows(values) or _describe_images(values, images, shapes):
        return False
    if max(map(len, outlines)) == 2:
        return bool(np.median(abs(values)) < MOST_PIXELS)
    return _could_be_angles(values) and not _repeat_the_boxes(values, shapes)


def _lists_numbers(cell: str) -> bool:
    words = re.split(r"""[\s,;()\[\]{}]+|["']:""", cell)
    return sum(bool(_NUMBER.fullmatch(word)) for word in words) >= 4


def _are_flags(values: np.ndarray) -> bool:
    return bool(np.isin(values, (-1, 0, 1)).all())


def _count_rows(values: np.ndarray) -> bool:
    """Through the table with a few gaps, or afresh in each image."""
    steps = np.diff(values)
    goes_on = (steps == 1) | ((steps <= 0) & (values[1:] <= 1))
    return bool((steps == 1).any() and goes_on.mean() > 0.8)


def _describe_images(values: np.ndarray, images: Sequence[str], shapes: Shapes) -> bool:
    """As an altitude or an image's width does. One small number for all may be a fixed size."""
    count = len(set(images))
    if len(set(zip(images, values))) > count or len(values) - count < _BEYOND_CHANCE:
        return False
    return bool(np.ptp(values) > 0 or values[0] >= shapes.centres.max())


def _could_be_angles(values: np.ndarray) -> bool:
    """A few small whole numbers are codes, as for how much of an object is hidden."""
    return bool(abs(values).max() <= 360 and not np.isin(values, range(-1, 6)).all())


def _repeat_the_boxes(values: np.ndarray, shapes: Shapes) -> bool:
    measures = np.column_stack([shapes.boxes, shapes.centres, shapes.sides, shapes.areas])
    return bool(np.isclose(measures, values[:, None], rtol=0.01).all(axis=0).any())
