"""DOTA text: four corners, a class, and whether the object is difficult."""

from collections.abc import Sequence
from pathlib import Path

from speckdet.data.formats.fields import flag, numbers
from speckdet.data.formats.label_file import Annotation, Hints, LabelFile
from speckdet.data.formats.lines import NUMBER, looks_like, read_lines
from speckdet.words import counted


def recognises(path: Path) -> bool:
    return looks_like(path, rf"(?:{NUMBER}\s+){{8}}(?:[^\d\s.+-].*|\S+\s+\d)")


def read(path: Path, hints: Hints) -> LabelFile:
    return read_lines(path, _parse, hints.class_names)


def _parse(line: str, names: Sequence[str], where: str) -> Annotation:
    fields = line.split()
    if len(fields) < 9:
        raise ValueError(
            f"{counted(len(fields), 'value')} in {line[:60]!r}. "
            "A DOTA line is four corners as `x y`, the "
            "class, and optionally 0 or 1 for difficult, separated by spaces."
        )
    difficult = len(fields) > 9 and fields[-1] in ("0", "1", "2") and flag(fields.pop())
    return Annotation(numbers(fields[:8]), " ".join(fields[8:]), difficult, where)
