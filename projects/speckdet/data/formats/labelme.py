"""labelme: one JSON file for each image."""

import math
from pathlib import Path
from typing import Any

from speckdet.data.formats.fields import IGNORE_FIELDS, class_text, flag, numbers
from speckdet.data.formats.label_file import Annotation, Hints, ImageEntry, LabelFile
from speckdet.errors import SpeckDetError
from speckdet.files import read_document, read_json

_POINTS = ("point", "points")
_TURNED = ("oriented_rectangle", "rotation")


def recognises(path: Path) -> bool:
    return b'"shapes"' in read_document(path)


def read(path: Path, hints: Hints) -> LabelFile:
    document = read_json(path)
    try:
        shapes = list(document["shapes"])
        width, height = numbers(document.get(key) or 0 for key in ("imageWidth", "imageHeight"))
    except (KeyError, TypeError, ValueError) as error:
        raise SpeckDetError(
            f'{path}: labelme has a list of "shapes", and this has none. Save it again.'
        ) from error
    name = str(document.get("imagePath") or "")
    image = ImageEntry(name=name, size=(width, height) if width and height else None)
    file = LabelFile(path, [image], class_names=hints.class_names)
    groups: dict[tuple, int] = {}  # the row of each group's object
    for number, shape in enumerate(shapes, start=1):
        try:
            for annotation in _annotations(shape, f"shape {number}"):
                row = len(image.annotations)
                if shape.get("group_id") is not None and len(annotation.outline) > 2:
                    group = shape["group_id"], annotation.name, annotation.ignored
                    row = groups.setdefault(group, row)
                if row == len(image.annotations):
                    image.annotations.append(annotation)
                else:
                    image.annotations[row] = _joined(image.annotations[row], annotation)
        except (KeyError, TypeError, AttributeError):
            file.report(
                "bad-object", 'it needs a "label" and "points". Draw it again.', f"shape {number}"
            )
        except ValueError as error:
            file.report("bad-object", str(error), f"shape {number}")
    return file


def _joined(first: Annotation, second: Annotation) -> Annotation:
    """Shapes with one label and one `group_id` are the parts of one object."""
    corners: list[float] = []
    for outline in (first.outline, second.outline):
        if len(outline) == 4:
            x0, y0, x1, y1 = outline
            corners += [x0, y0, x1, y0, x1, y1, x0, y1]
        else:
            corners += outline
    return first._replace(outline=corners)


def _annotations(shape: dict[str, Any], where: str) -> list[Annotation]:
    kind = shape.get("shape_type") or "polygon"
    name = class_text(shape["label"])
    outline = numbers(value for point in shape["points"] for value in (point[0], point[1]))
    if not name:
        raise ValueError("its label is empty. Fill it in.")
    if kind == "circle" and len(outline) == 4:
        x, y = outline[:2]
        radius = math.dist(outline[:2], outline[2:])
        outline = [x - radius, y - radius, x + radius, y + radius]
    elif kind in ("rectangle", "mask") and len(outline) == 4:  # Dragged in any direction.
        x0, x1 = sorted(outline[::2])
        y0, y1 = sorted(outline[1::2])
        outline = [x0, y0, x1, y1]
    elif kind in ("line", "linestrip") or len(outline) < (2 if kind in _POINTS else 6):
        raise ValueError(f"it is a {kind} with no area. Draw a rectangle, a polygon or a point.")
    outlines = list(zip(outline[::2], outline[1::2])) if kind in _POINTS else [outline]
    if name == "__ignore__":
        return [Annotation(xy, None, True, where) for xy in outlines]
    flags = {**(shape.get("flags") or {}), **shape}
    ignored = any(flag(flags.get(key)) for key in IGNORE_FIELDS)
    return [Annotation(xy, name, ignored, where, oriented=kind in _TURNED) for xy in outlines]
