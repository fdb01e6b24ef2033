"""YOLO, DOTA and VisDrone: one text file per image, one line per object."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats.records import Box, Reading, Record, enclosing, flag, numbers
from speckdet.data.pairing import pair_with_images
from speckdet.errors import SpeckDetError
from speckdet.files import read_text

MAX_CLASSES = 10_000
VISDRONE_CLASSES = [
    "pedestrian",
    "people",
    "bicycle",
    "car",
    "van",
    "truck",
    "tricycle",
    "awning-tricycle",
    "bus",
    "motor",
]
_NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_LOOKS = {
    "visdrone": re.compile(
        rf"(?:{_NUMBER} *[,;] *){{5,7}}{_NUMBER} *[,;]?|(?:\d+\t){{7}}\d+", re.I
    ),
    "dota": re.compile(rf"(?:{_NUMBER}\s+){{8}}(?:[^\d\s.+-].*|\S+\s+\d)", re.I),
    "yolo": re.compile(rf"{_NUMBER}(?:\s+{_NUMBER}){{4,}}", re.I),
}


def text_format(path: Path) -> str | None:
    """The format that a file's first lines look like, if any."""
    try:
        lines = [line for _, line in islice(_lines(path), 5)]
    except SpeckDetError:
        return None
    return next(
        (name for line in lines for name, look in _LOOKS.items() if look.fullmatch(line)), None
    )


def read_text_labels(tree: FileIndex, files: Sequence[Path], format: str) -> Reading:
    names = tree.class_names or (VISDRONE_CLASSES if format == "visdrone" else [])
    if format == "visdrone" and names[0].lower().startswith("ignore"):
        # The benchmark's own list, which also names categories 0 and 11.
        names = [name for name in names[1:] if name.lower() != "others"]
    reading = Reading(names=list(names))
    parse = _yolo_pose if format == "yolo" and tree.keypoints else _PARSERS[format]
    for split, image, path in pair_with_images(tree, files, reading):
        record = Record(image, path or image, relative=format == "yolo")
        try:
            for number, line in _lines(path) if path else ():
                try:
                    record.boxes.append(parse(line, names, f"line {number}"))
                except ValueError as error:
                    reading.report("bad-line", record.source, str(error), f"line {number}", split)
        except SpeckDetError as error:
            reading.report("unreadable-labels", record.source, str(error), split=split)
        reading.add(split, record)

    if format == "yolo" and not names:
        used = [int(name) for name in reading.classes()[0]]
        reading.names = [str(number) for number in range(max(used, default=-1) + 1)]
        message = "the classes have no names, so they go by number. Name them in classes.txt."
        reading.report("unnamed-classes", tree.root, message, severity="warning")
    return reading


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        line = line.replace('"', "").strip()  # A spreadsheet quotes cells, and keeps empty rows.
        if line.strip(",;") and not line.lower().startswith(("# ", "imagesource:", "gsd:")):
            yield number, line


def _class_name(number: float, names: Sequence[str], first: int = 0) -> str:
    last = first + (len(names) or MAX_CLASSES) - 1
    if number != int(number) or not first <= number <= last:
        raise ValueError(
            f"class {number:g} is not a whole number from {first} to {last}. Correct it, or add "
            "its name to the list of classes."
        )
    return names[int(number) - first] if names else str(int(number))


def _yolo(line: str, names: Sequence[str], where: str) -> Box:
    fields = line.split()
    if len(fields) < 5 or len(fields) % 2 == 0:
        raise ValueError(
            f"{len(fields)} value(s) in {line[:60]!r}. A YOLO line is `class x y width height`, or "
            "a class and a polygon, separated by spaces."
        )
    number, *values = numbers(fields)
    # A box may overhang its image, but not by half of it.
    if max(values) > 1.5:
        raise ValueError(
            f"{max(values):g} looks like pixels, where YOLO has fractions. Divide by the image's "
            "width and height."
        )
    corners = enclosing(values)
    if len(values) == 4:
        x, y, width, height = values
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return Box(corners, _class_name(number, names), False, where)


def _yolo_pose(line: str, names: Sequence[str], where: str) -> Box:
    return _yolo(" ".join(line.split()[:5]), names, where)


def _dota(line: str, names: Sequence[str], where: str) -> Box:
    fields = line.split()
    if len(fields) < 9:
        raise ValueError(
            f"{len(fields)} value(s) in {line[:60]!r}. A DOTA line is four corners as `x y`, the "
            "class, and optionally 0 or 1 for difficult, separated by spaces."
        )
    difficult = len(fields) > 9 and fields[-1] in ("0", "1", "2") and flag(fields.pop())
    return Box(enclosing(numbers(fields[:8])), " ".join(fields[8:]), difficult, where)


def _visdrone(line: str, names: Sequence[str], where: str) -> Box:
    fields = re.split(r"[,;\t]", line.rstrip(",; "))
    if not 6 <= len(fields) <= 8:
        raise ValueError(
            f"{len(fields)} value(s) in {line[:60]!r}. A VisDrone line is "
            "`left,top,width,height,score,category,truncation,occlusion`."
        )
    x, y, width, height, score, category = numbers(fields[:6])
    # Category 0 is an ignored region, and 11 is "others", which the benchmark doesn't score.
    unscored = category == 0 or (category == 11 and len(names) < 11)
    name = None if unscored else _class_name(category, names, first=1)
    return Box((x, y, x + width, y + height), name, unscored or score == 0, where)


_PARSERS: dict[str, Callable[[str, Sequence[str], str], Box]] = {
    "yolo": _yolo,
    "dota": _dota,
    "visdrone": _visdrone,
}
