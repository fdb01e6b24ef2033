"""Which labels go with which image, for every format."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats import Format
from speckdet.data.formats.label_file import ImageEntry, LabelFile
from speckdet.data.placing import place_on_scenes
from speckdet.data.problems import Problems
from speckdet.data.record import Record
from speckdet.errors import SpeckDetError


def pair(
    files: Sequence[LabelFile], format: Format, index: FileIndex, problems: Problems
) -> list[Record]:
    """A label file finds its images by its own name, by the names in it, or on the ground."""
    if format.per_image:
        return _by_file_name(files, index, problems)
    if format.labels == "ground":
        return place_on_scenes(files, index, problems)
    return list(_by_stated_names(files, index))


def _by_file_name(files: Sequence[LabelFile], index: FileIndex, problems: Problems) -> list[Record]:
    """One record for each image of the set, whether or not it has a label file."""
    records: dict[Path, Record] = {}
    label_places = {index.place(file.path) for file in files}
    for file in files:
        path = file.path
        split, own = index.split_of(path), index.place(path)
        # An image elsewhere is a namesake if either folder has a counterpart of its own.
        found = [
            image
            for image in index.find_image(path.name, split, near=path)
            if index.place(image) == own
            or not (index.place(image) in label_places or (own and own in index.image_places))
        ]
        if len(found) != 1:
            problems.append(index.image_problem(path.stem, found, path, split))
        elif rival := records.get(found[0]):
            message = f"{rival.source} labels the same image, {found[0]}. Remove one of them."
            problems.report("two-label-files", path, message, split=split)
        else:
            (entry,) = file.images or [ImageEntry()]
            records[found[0]] = Record(found[0], file, entry, split)
    return [records.get(image) or Record(image) for image in index.images]


def _by_stated_names(files: Sequence[LabelFile], index: FileIndex) -> Iterator[Record]:
    by_split: dict[str, Path] = {}
    for file in files:
        named = index.split_of(file.path, by_name=True)
        split = named or "train"
        if by_split.setdefault(split, file.path) != file.path:
            raise SpeckDetError(
                f"{by_split[split]} and {file.path} are both COCO labels for the {split} split. "
                "Pass the one to use as the data, or put train, val or test in their names."
            )
        for entry in file.images:
            found = index.find_image(entry.name, named, near=file.path)
            if len(found) == 1:
                yield Record(found[0], file, entry, named)
            else:
                where = f"image {entry.id}"
                file.problems.append(index.image_problem(entry.name, found, file.path, None, where))
