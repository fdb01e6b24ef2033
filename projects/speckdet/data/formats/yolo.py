"""YOLO text: a class, then a box or a polygon in fractions of the image."""

from collections.abc import Sequence
from pathlib import Path

from speckdet.data.formats.fields import centred, numbers
from speckdet.data.formats.label_file import Annotation, Hints, LabelFile
from speckdet.data.formats.lines import NUMBER, class_name, looks_like, read_lines
from speckdet.words import counted


def recognises(path: Path) -> bool:
    return looks_like(path, rf"{NUMBER}(?:\s+{NUMBER}){{4,}}")


def read(path: Path, hints: Hints) -> LabelFile:
    parse = _parse_pose if hints.keypoints else _parse
    file = read_lines(path, parse, hints.class_names, relative=True)
    file.numbered_classes = not hints.class_names
    return file


def _parse(line: str, names: Sequence[str], where: str) -> Annotation:
    fields = line.split()
    if len(fields) < 5 or len(fields) % 2 == 0:
        raise ValueError(
            f"{counted(len(fields), 'value')} in {line[:60]!r}. "
            "A YOLO line is `class x y width height`, or "
            "a class and a polygon, separated by spaces."
        )
    number, *values = numbers(fields)
    # A box may overhang its image, but not by half of it.
    if max(values) > 1.5:
        raise ValueError(
            f"{max(values):g} looks like pixels, where YOLO has fractions. Divide by the image's "
            "width and height."
        )
    outline = centred(*values) if len(values) == 4 else values
    return Annotation(outline, class_name(number, names), False, where)


def _parse_pose(line: str, names: Sequence[str], where: str) -> Annotation:
    return _parse(" ".join(line.split()[:5]), names, where)
