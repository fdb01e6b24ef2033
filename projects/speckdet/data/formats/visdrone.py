"""VisDrone text: a box in pixels, a score and a category, separated by commas."""

import re
from collections.abc import Sequence
from pathlib import Path

from speckdet.data.formats.fields import numbers
from speckdet.data.formats.label_file import Annotation, Hints, LabelFile
from speckdet.data.formats.lines import NUMBER, class_name, looks_like, read_lines
from speckdet.words import counted

CLASSES = [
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


def recognises(path: Path) -> bool:
    return looks_like(path, rf"(?:{NUMBER} *[,;] *){{5,7}}{NUMBER} *[,;]?|(?:\d+\t){{7}}\d+")


def read(path: Path, hints: Hints) -> LabelFile:
    names = hints.class_names or CLASSES
    if names[0].lower().startswith("ignore"):
        # The benchmark's own list, which also names categories 0 and 11.
        names = [name for name in names[1:] if name.lower() != "others"]
    return read_lines(path, _parse, names)


def _parse(line: str, names: Sequence[str], where: str) -> Annotation:
    fields = re.split(r"[,;\t]", line.rstrip(",; "))
    if not 6 <= len(fields) <= 8:
        raise ValueError(
            f"{counted(len(fields), 'value')} in {line[:60]!r}. "
            "A VisDrone line is "
            "`left,top,width,height,score,category,truncation,occlusion`."
        )
    x, y, width, height, score, category = numbers(fields[:6])
    # Category 0 is an ignored region, and 11 is "others", which the benchmark doesn't score.
    unscored = category == 0 or (category == 11 and len(names) < 11)
    name = None if unscored else class_name(category, names, first=1)
    return Annotation((x, y, x + width, y + height), name, unscored or score == 0, where)
