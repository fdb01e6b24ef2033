"""Which split each image is in, for every format."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.discovery.split_names import readings
from speckdet.data.formats import Format
from speckdet.data.formats.label_file import LabelFile
from speckdet.data.pairing.record import Record, Splits
from speckdet.data.problems import Problems


def assign_splits(
    records: Sequence[Record],
    files: Sequence[LabelFile],
    format: Format,
    index: FileIndex,
    problems: Problems,
) -> Splits:
    """Names and folders give the splits, and lists override them, unless the labels are divided.

    The label files' own problems join `problems` here, once it is known which split they spoil.
    """
    named = {} if format.per_image else {f.path: index.split_of_labels(f.path) for f in files}
    divided = bool(set(named.values()) - {None, "train"})
    splits = _by_names(records, index, listed_by_file=format.labels == "listed")
    if index.listed and not divided:
        splits = _by_lists(splits, records, index, in_list_order=format.per_image)
    else:
        _report_unnamed(splits.get("train", []), index, problems)
    used = {record.image for members in splits.values() for record in members}
    for image in dict.fromkeys(record.image for record in records if record.image not in used):
        message = "left out: it is in no split. Add it to train, val or test."
        problems.report("unlabelled", image, message, severity="warning")
    if format.per_image:
        for split, members in splits.items():
            problems += [
                replace(p, split=split) for r in members if r.file for p in r.file.problems
            ]
    else:
        for file in files:
            spoiled = named[file.path] if divided else None
            problems += [replace(problem, split=spoiled) for problem in file.problems]
    return splits


def _by_names(records: Sequence[Record], index: FileIndex, listed_by_file: bool) -> Splits:
    folders = [index.split_of(record.image) for record in records]
    # A file that lists its images is divided by their folders only if these differ.
    in_file = defaultdict(set)
    for record, folder in zip(records, folders):
        in_file[record.source].add(folder)
    claimed = {(record.image, record.label_split) for record in records}
    splits = defaultdict(list)
    for record, folder in zip(records, folders):
        split = folder or record.label_split
        if listed_by_file:
            if not record.label_split and folder and (record.image, folder) in claimed:
                continue  # That split's own file has it.
            split = record.label_split or (folder if len(in_file[record.source]) > 1 else None)
        splits[split or "train"].append(record)
    return dict(splits)


def _by_lists(
    by_names: Splits, records: Sequence[Record], index: FileIndex, in_list_order: bool
) -> Splits:
    """If no list is for training, the training images are those that the lists leave over."""
    rows = defaultdict(list)
    for row, record in enumerate(records):
        rows[record.image].append(row)
    splits = {}
    if not index.listed.keys() & {"train", "trainval"}:
        listed = {image for images in index.listed.values() for image in images}
        splits["train"] = [r for r in by_names.get("train", []) if r.image not in listed]
    for split, images in index.listed.items():
        chosen = [row for image in images for row in rows[image]]
        splits[split] = [records[row] for row in (chosen if in_list_order else sorted(set(chosen)))]
    return splits


def _report_unnamed(train: Sequence[Record], index: FileIndex, problems: Problems) -> None:
    """Images in no split are for training, unless the set says of others that they are. Then these
    may be meant for anything, as eval beside train is.
    """
    labelled = [record for record in train if record.entry.annotations]
    unnamed = [r for r in labelled if not (r.label_split or index.split_of(r.image))]
    if len(unnamed) == len(labelled):
        _report_places(unnamed, index, problems)
        return
    asked = set()
    for record in unnamed:
        names = [name for folder in _folders(record.image, index) for name in readings(folder.name)]
        if record.image.parent in asked or any(n.is_word and n.split == "train" for n in names):
            continue
        asked.add(record.image.parent)
        message = (
            f"{record.image.name}, which {record.source.name} labels, is in no split, though other "
            "images are in train. It may be for training or for scoring. Put it and those like it "
            "in train, val or test, or name the folders of each split in a data.yaml."
        )
        problems.report("unclear-split", record.image.parent, message, split="train")


def _report_places(records: Sequence[Record], index: FileIndex, problems: Problems) -> None:
    """A folder or label file such as test_site may have been meant as a split."""
    paths = {folder for record in records for folder in _folders(record.image, index)}
    paths |= {record.source for record in records if record.is_on_ground}
    for path in sorted(paths):
        if any(name.is_word and name.split in ("val", "test") for name in readings(path.name)):
            message = (
                "it is trained on, as its name is no split's. If it is one, move its images and "
                "labels to a folder called val or test."
            )
            problems.report("no-split", path, message, "", "train", "warning")


def _folders(image: Path, index: FileIndex) -> list[Path]:
    """Those between the set's folder and the image."""
    return list(image.parents[: len(image.parts) - len(index.root.parts) - 1])
