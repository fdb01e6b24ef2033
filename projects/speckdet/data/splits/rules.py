"""Which split each image is in, for every format."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats import Format
from speckdet.data.formats.label_file import LabelFile
from speckdet.data.problems import Problems
from speckdet.data.record import Record

Splits = dict[str, list[Record]]


def assign_splits(
    records: Sequence[Record],
    files: Sequence[LabelFile],
    format: Format,
    index: FileIndex,
    unlabelled: str | None,
    problems: Problems,
) -> Splits:
    """Names and folders give the splits, and lists override them, unless the labels are divided.

    The label files' own problems join `problems` here, once it is known which split they spoil.
    """
    per_image = format.per_image
    named = {} if per_image else {f.path: index.split_of(f.path, by_name=True) for f in files}
    divided = bool(set(named.values()) - {None, "train"})
    splits = _by_names(records, index, listed_by_file=format.labels == "listed")
    if index.listed and not divided:
        splits = _by_lists(splits, records, index, in_list_order=per_image)
    splits = {split: held for split, held in splits.items() if any(record.file for record in held)}
    _report_left_out(records, splits, problems)
    if per_image:
        splits = _without_other_formats(splits, index, problems)
        for split, held in splits.items():
            problems += [replace(p, split=split) for r in held if r.file for p in r.file.problems]
    else:
        for file in files:
            own = named[file.path] if divided else None
            problems += [replace(problem, split=own) for problem in file.problems]
    return {
        split: _settled(held, split, unlabelled, index.root, problems)
        for split, held in splits.items()
    }


def _settled(
    records: list[Record], split: str, unlabelled: str | None, root: Path, problems: Problems
) -> list[Record]:
    """A few images without a label file show no objects. Most may as well not be labelled yet."""
    lacking = [record for record in records if not record.is_labelled]
    # A tool that lists an image as not yet looked at leaves no doubt.
    waiting = [record for record in lacking if record.entry.name and unlabelled is None]
    if unlabelled is None and not waiting and 2 * len(lacking) > len(records):
        message = (
            f"{len(lacking)} of the {len(records)} images in {split}, such as "
            f"{lacking[0].image.name}, have no labels. Pass --unlabelled empty if they show no "
            "objects, or --unlabelled skip if they are not labelled yet."
        )
        problems.report("mostly-unlabelled", root, message, split=split)
    if skipped := {id(record) for record in (lacking if unlabelled == "skip" else waiting)}:
        message = f"{len(skipped)} image(s) in {split} left out: they are not labelled."
        problems.report("unlabelled", root, message, "", split, "repaired")
    return [record for record in records if id(record) not in skipped]


def _by_names(records: Sequence[Record], index: FileIndex, listed_by_file: bool) -> Splits:
    """Where a whole folder has no label file, its images are unlabelled rather than empty."""
    labelled = {record.image.parent for record in records if record.file}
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
        if record.image.parent in labelled:
            splits[split or "train"].append(record)
    return splits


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


def _report_left_out(records: Sequence[Record], splits: Splits, problems: Problems) -> None:
    used = {record.image for held in splits.values() for record in held}
    labelled = {record.image.parent for record in records if record.file}
    for split, held in splits.items():
        for folder in sorted({record.image.parent for record in held} - labelled):
            message = "no image here has a label file, so all count as showing no objects."
            problems.report("all-empty", folder, message, "", split, "warning")
    left_out = Counter((r.image.parent, bool(r.file)) for r in records if r.image not in used)
    for (folder, has_labels), count in left_out.items():
        cause = (
            "they are in no split. Add them to train, val or test."
            if has_labels
            else "they have no label files. If they show no objects, give them empty ones."
        )
        message = f"{count} image(s) left out: {cause}"
        problems.report("unlabelled", folder, message, severity="warning")


def _without_other_formats(splits: Splits, index: FileIndex, problems: Problems) -> Splits:
    """An image whose labels we didn't read must not be learned as empty."""

    def key(path: Path) -> tuple:
        return index.place(path), path.stem.casefold()

    others = {key(path): path for path in index.with_suffix(".txt", ".xml", ".json")}
    kept: Splits = {split: [] for split in splits}
    for split, held in splits.items():
        for record in held:
            if not record.file and (other := others.get(key(record.image))):
                message = f"left out: its labels, {other}, are in another format. Convert them."
                problems.report("other-format", record.image, message, "", split, "warning")
            else:
                kept[split].append(record)
    return kept
