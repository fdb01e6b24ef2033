"""Which labels go with which image, for every format."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from speckdet.data.discovery.file_index import SPLIT_WORDS, FileIndex
from speckdet.data.formats import Format
from speckdet.data.formats.label_file import ImageEntry, LabelFile
from speckdet.data.options import LabelOptions
from speckdet.data.pairing.by_ground import place_on_scenes
from speckdet.data.problems import Problems
from speckdet.data.record import Record
from speckdet.errors import SpeckDetError


def pair(
    files: Sequence[LabelFile],
    format: Format,
    index: FileIndex,
    options: LabelOptions,
    problems: Problems,
) -> list[Record]:
    """A label file finds its images by its own name, by the names in it, or on the ground."""
    if format.per_image:
        return _by_file_name(files, index, problems)
    if format.labels == "ground":
        return place_on_scenes(files, index, options, problems)
    records = list(_by_stated_names(files, index))
    return records + _unlisted(records, index, options, problems)


def _unlisted(
    records: Sequence[Record], index: FileIndex, options: LabelOptions, problems: Problems
) -> list[Record]:
    """A table leaves out the images that have no boxes, and those that nobody has labelled."""
    listed = {record.image for record in records}
    splits = defaultdict(set)
    for record in records:
        splits[record.image.parent].add(record.label_split)
    others = [image for image in index.images if image not in listed and image.parent in splits]
    if not others or options.unlabelled == "skip":
        return []
    if options.unlabelled is None:
        # COCO lists its empty images too, so it means to leave out the others.
        if all(record.entry.id is None for record in records):
            message = (
                f"{len(others)} image(s), such as {others[0].name}, are in no label file. Pass "
                "--unlabelled empty if they show no objects, or --unlabelled skip to leave "
                "them out."
            )
            must_ask = options.ask and len(others) > len(listed)
            problems.report(
                "mostly-unlabelled",
                index.root,
                message,
                severity="error" if must_ask else "warning",
            )
        return []
    read = {record.source for record in records}
    suffix = next(iter(read)).suffix.lower()
    if unread := [
        p for p in index.with_suffix(suffix) if p not in read and index.split_of(p, by_name=True)
    ]:
        raise SpeckDetError(
            f"{unread[0]} may label the images that {min(read).name} doesn't list, so they can't "
            "count as empty. Pass the whole folder as the data."
        )
    # In a folder that several splits share, an empty image can do no harm in training.
    own = {folder: held.pop() if len(held) == 1 else None for folder, held in splits.items()}
    return [
        Record(image, label_split=own[image.parent] or index.split_of(image)) for image in others
    ]


def _by_file_name(files: Sequence[LabelFile], index: FileIndex, problems: Problems) -> list[Record]:
    """One record for each image of the set, whether or not it has a label file."""
    records: dict[Path, Record] = {}
    label_places = {index.place(file.path) for file in files}
    for file in files:
        path = file.path
        split = index.split_of(path)
        own = index.place(path)
        # An image elsewhere is a namesake if either folder has a counterpart of its own.
        found = [
            image
            for image in index.find_image(path.name, split, near=path)
            if index.place(image) == own
            or not (index.place(image) in label_places or (own and own in index.image_places))
        ]
        (entry,) = file.images or [ImageEntry()]
        stated = PureWindowsPath(entry.name).name.casefold()
        found = [image for image in found if image.name.casefold() == stated] or found
        if len(found) != 1:
            problems.append(index.image_problem(path.stem, found, path, split))
        elif rival := records.get(found[0]):
            message = f"{rival.source} labels the same image, {found[0]}. Remove one of them."
            problems.report("two-label-files", path, message, split=split)
        else:
            records[found[0]] = Record(found[0], file, entry, split)
    return [records.get(image) or Record(image) for image in index.images]


def _by_stated_names(files: Sequence[LabelFile], index: FileIndex) -> Iterator[Record]:
    # Two files that number their images, or that list the same one, are two versions of a split.
    first: dict[tuple[str, Path | None], Path] = {}
    for file in files:
        of_file = index.split_of(file.path, by_name=True)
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
            yield Record(found[0], file, entry, named)
