"""Which labels go with which image, for every format."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.discovery.split_names import SPLIT_WORDS
from speckdet.data.formats import Format
from speckdet.data.formats.label_file import ImageEntry, LabelFile
from speckdet.data.pairing.by_ground import place_on_scenes
from speckdet.data.pairing.record import NoLabels, Record
from speckdet.data.problems import Problems
from speckdet.errors import SpeckDetError


def pair(
    files: Sequence[LabelFile],
    format: Format,
    index: FileIndex,
    class_field: str | None,
    problems: Problems,
) -> list[Record]:
    """A label file finds its images by its own name, by the names in it, or on the ground.

    An image that finds no labels has a record too, which says why.
    """
    if format.per_image:
        return _by_file_name(files, index, problems)
    if format.labels == "ground":
        return place_on_scenes(files, index, class_field, problems)
    records = list(_by_stated_names(files, index))
    return records + _unlisted(records, index)


def _unlisted(records: Sequence[Record], index: FileIndex) -> list[Record]:
    """The other images in the folders of those that are listed."""
    listed = {record.image for record in records}
    is_coco = any(record.entry.id is not None for record in records)
    reason = NoLabels.NOT_IN_COCO if is_coco else NoLabels.NOT_IN_TABLE
    splits = defaultdict(set)
    for record in records:
        splits[record.image.parent].add(record.label_split)
    # In a folder that several splits share, an empty image can do no harm in training.
    only = {folder: names.pop() if len(names) == 1 else None for folder, names in splits.items()}
    return [
        Record(image, label_split=only[image.parent] or index.split_of(image), no_labels=reason)
        for image in index.images
        if image not in listed and image.parent in only
    ]


def _by_file_name(files: Sequence[LabelFile], index: FileIndex, problems: Problems) -> list[Record]:
    """One record for each image of the set, whether or not it has a label file."""
    records: dict[Path, Record] = {}
    strays: dict[Path, Path] = {}
    label_places = {index.place(file.path) for file in files}
    for file in files:
        path = file.path
        split = index.split_of(path)
        place = index.place(path)
        has_own_images = bool(place) and place in index.image_places
        namesakes = index.find_image(path.name, split, near=path)
        # An image elsewhere only shares the name, if either folder has a counterpart of its own.
        found = [
            image
            for image in namesakes
            if index.place(image) == place
            or not (has_own_images or index.place(image) in label_places)
        ]
        (entry,) = file.images or [ImageEntry()]
        file_name = PureWindowsPath(entry.name).name.casefold()
        found = [image for image in found if image.name.casefold() == file_name] or found
        if len(found) != 1:
            problems.append(index.image_problem(path.stem, found, path, split))
            if len(namesakes) == 1 and not has_own_images and index.split_of(namesakes[0]) == split:
                strays[namesakes[0]] = path
        elif rival := records.get(found[0]):
            _refuse_parallel_folders(rival.source, path)
            message = f"{rival.source} labels the same image, {found[0]}. Remove one of them."
            problems.report("two-label-files", path, message, split=split)
        else:
            records[found[0]] = Record(found[0], file, entry, split)
    for image in sorted(strays.keys() & records.keys()):
        _refuse_parallel_folders(records[image].source, strays[image])
    return [
        records.get(image) or Record(image, no_labels=NoLabels.NO_FILE) for image in index.images
    ]


def _refuse_parallel_folders(first: Path, second: Path) -> None:
    """Two label files for one image, in two folders, are one question and not one for each."""
    top = Path(os.path.commonpath([first, second]))
    if top not in (first.parent, second.parent):
        folders = [top / path.relative_to(top).parts[0] for path in (first, second)]
        raise SpeckDetError(
            f"{folders[0]} and {folders[1]} both hold labels for the same images, such as "
            f"{first.name}. Pass the folder to use as --data, or move the other out of the set."
        )


def _by_stated_names(files: Sequence[LabelFile], index: FileIndex) -> Iterator[Record]:
    # Two files that number their images, or that list the same one, are two versions of a split.
    first: dict[tuple[str, Path | None], Path] = {}
    for file in files:
        of_file = index.split_of_labels(file.path)
        for entry in file.images:
            named = SPLIT_WORDS.get(entry.split.strip().lower()) or of_file
            found = index.find_image(entry.name, named, near=file.path)
            if len(found) != 1:
                where = f"image {entry.id}" if entry.id is not None else ""
                file.problems.append(index.image_problem(entry.name, found, file.path, None, where))
                continue
            split = named or "train"
            rival = first.setdefault((split, found[0] if entry.id is None else None), file.path)
            if rival != file.path:
                raise SpeckDetError(
                    f"{rival} and {file.path} are both {'' if entry.id is None else 'COCO '}labels "
                    f"for the {split} split. Pass the one to use as the data, or put train, val "
                    "or test in their names."
                )
            no_labels = None if entry.labelled else NoLabels.NOT_ANNOTATED
            yield Record(found[0], file, entry, named, no_labels=no_labels)
