"""Whether a data set's objects are upright boxes, oriented boxes or points."""

import logging
from collections.abc import Sequence
from pathlib import Path

from speckdet.data.formats.label_file import ImageEntry
from speckdet.data.options import LabelOptions
from speckdet.data.problems import Problems
from speckdet.structures.kinds import KIND_NAMES, Kind

logger = logging.getLogger(__name__)

#: From this share of turned boxes on, they are no slip of the hand.
_MEANT = 0.1


def choose_shape(
    images: Sequence[tuple[Path, ImageEntry]], options: LabelOptions, problems: Problems
) -> Kind:
    """Each image comes with its label file. Polygons are upright boxes unless the user asks."""
    objects = [row for _, image in images for row in image.annotations if not row.ignored]
    points = [row for row in objects if len(row.outline) == 2]
    choice = options.shape
    if (choice or options.model_shape) == "point":
        return "point"
    if points and (choice or len(points) < len(objects)):
        path = next(p for p, image in images if any(row is points[0] for row in image.annotations))
        remedy = (
            f"so they can't be read as {KIND_NAMES[choice]}. Leave out --shape."
            if choice
            else f"beside {len(objects) - len(points):,} with a size. Draw all in one way, or pass "
            "--shape point to use the centres of all."
        )
        message = f"it is a point, which has no size. The set has {len(points):,} such, {remedy}"
        problems.report("mixed-shapes", path, message, points[0].where)
    if points or choice:
        return choice or ("point" if 2 * len(points) > len(objects) else "box")
    if options.model_shape == "oriented":
        outlined = any(len(row.outline) > 4 or row.rings or row.oriented for row in objects)
        return "oriented" if outlined else "box"
    turned = sum(row.oriented for row in objects) > _MEANT * len(objects)
    if turned and options.model_shape:
        logger.info("This model takes upright boxes, so each label is the upright box around it.")
    elif not (turned or options.model_shape) and _has_slanted_rectangles(images):
        logger.info("The labels are read as upright boxes. --shape oriented keeps their angles.")
    return options.model_shape or ("oriented" if turned else "box")


def _has_slanted_rectangles(images: Sequence[tuple[Path, ImageEntry]]) -> bool:
    """Rings are looked at only if they are lists of numbers, which COCO doesn't promise."""
    rows = (r for _, image in images for r in image.annotations if r.rings or len(r.outline) > 4)
    outlines = (xy for row in rows for xy in (row.outline, *row.rings[:1]) if isinstance(xy, list))
    return any(len(xy) in (8, 10) and len(set(map(str, xy[::2]))) > 2 for xy in outlines)
