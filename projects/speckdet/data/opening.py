"""From a source to a data set: find the files, read them, pair, split and check."""

from pathlib import Path

from speckdet.data.checks import check
from speckdet.data.dataset import Dataset
from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.discovery.sources import find_data
from speckdet.data.formats import LABEL_FORMATS, reader
from speckdet.data.formats.label_file import Hints, LabelFile
from speckdet.data.pairing import pair
from speckdet.data.problems import Problems
from speckdet.data.split_rules import assign_splits
from speckdet.errors import SpeckDetError


def open_dataset(source: str | Path, format: str | None = None) -> Dataset:
    """Read and check a folder, an annotation file, a data.yaml, or a benchmark by name."""
    index, found = find_data(str(source))
    format = _choose_format(index, found, format)
    kind, problems = LABEL_FORMATS[format], Problems(index.problems)
    hints = Hints(index.class_names, index.keypoints)
    paths = found[format]
    if kind.labels == "listed":  # The training file's classes come first.
        paths.sort(key=lambda path: index.split_of(path, by_name=True) not in (None, "train"))
    files = [_read(path, format, hints) for path in paths]
    records = pair(files, kind, index, problems)
    splits = assign_splits(records, files, kind, index, problems)
    return check(splits, files, index, format, problems)


def _choose_format(index: FileIndex, found: dict[str, list[Path]], wanted: str | None) -> str:
    if wanted is not None:
        if wanted not in found:
            has = ", ".join(found) or "none"
            raise SpeckDetError(f"{index.root} has no {wanted} labels. It has: {has}.")
        return wanted
    if len(found) > 1:
        listed = "; ".join(f"{name} ({files[0]})" for name, files in found.items())
        raise SpeckDetError(
            f"{index.root} has labels in several formats: {listed}. Choose one with --format."
        )
    if not found:
        raise SpeckDetError(
            f"{index.root} has {len(index.images)} image(s) but no labels in a known format "
            f"({', '.join(sorted(LABEL_FORMATS))}). Pass the folder that holds both images and "
            "labels."
        )
    return next(iter(found))


def _read(path: Path, format: str, hints: Hints) -> LabelFile:
    try:
        return reader(format).read(path, hints)
    except SpeckDetError as error:
        file = LabelFile(path)
        file.report("unreadable-labels", str(error))
        return file
