"""What the formats with one line per object share."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from speckdet.data.formats.label_file import Annotation, ImageEntry, LabelFile
from speckdet.errors import SpeckDetError
from speckdet.files import read_text

MAX_CLASSES = 10_000
NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"

#: From a line, the class names and the line's place. Raises ValueError.
Parser = Callable[[str, Sequence[str], str], Annotation]


def looks_like(path: Path, pattern: str) -> bool:
    """Whether any of a file's first lines is like this."""
    try:
        return any(re.fullmatch(pattern, line, re.I) for _, line in islice(_lines(path), 5))
    except SpeckDetError:
        return False


def read_lines(
    path: Path, parse: Parser, names: Sequence[str], relative: bool = False
) -> LabelFile:
    image = ImageEntry(relative=relative)
    file = LabelFile(path, [image], class_names=names)
    for number, line in _lines(path):
        try:
            image.annotations.append(parse(line, names, f"line {number}"))
        except ValueError as error:
            file.report("bad-line", str(error), f"line {number}")
    return file


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        line = line.replace('"', "").strip()  # A spreadsheet quotes cells, and keeps empty rows.
        if line.strip(",;") and not line.lower().startswith(("# ", "imagesource:", "gsd:")):
            yield number, line


def class_name(number: float, names: Sequence[str], first: int = 0) -> str:
    last = first + (len(names) or MAX_CLASSES) - 1
    if number != int(number) or not first <= number <= last:
        raise ValueError(
            f"class {number:g} is not a whole number from {first} to {last}. Correct it, or add "
            "its name to the list of classes."
        )
    return names[int(number) - first] if names else str(int(number))
