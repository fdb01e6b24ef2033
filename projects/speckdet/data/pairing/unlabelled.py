"""What becomes of an image without labels: it shows no objects, or it is left out."""

from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.options import LabelOptions
from speckdet.data.pairing.record import NoLabels, Record, Splits
from speckdet.data.problems import Problems, Severity
from speckdet.errors import SpeckDetError

#: Tools write nothing for an image with no objects, so these count as empty unless most are so.
_EMPTY_BY_DEFAULT = (NoLabels.NO_FILE, NoLabels.BEYOND_SHAPES)
#: These files list their empty images too, so they mean to leave out the others.
_LEFT_OUT_ON_PURPOSE = (NoLabels.NOT_IN_COCO, NoLabels.NOT_ANNOTATED)
_UNLISTED = (NoLabels.NOT_IN_TABLE, NoLabels.NOT_IN_COCO)


def settle_unlabelled(
    splits: Splits, index: FileIndex, options: LabelOptions, problems: Problems
) -> Splits:
    """The images to use. Each that is left out joins `problems`, and so does any question."""
    everything = [record for records in splits.values() for record in records]
    if options.unlabelled == "empty":
        _refuse_unread_files(everything, index)
    usable = _possibly_empty(splits, index, problems)
    # While a label file of the whole set can't be read, it is no news that images lack labels.
    blocking = {p.kind for p in problems if p.severity == "error" and p.split is None}
    if options.unlabelled is None and options.ask and "unreadable-labels" not in blocking:
        _ask_if_most(usable, index.root, problems)
    settled: Splits = {}
    for split, records in usable.items():
        settled[split] = []
        for record in records:
            reason = record.no_labels
            choice = options.unlabelled or ("empty" if reason in _EMPTY_BY_DEFAULT else "skip")
            if reason is None or choice == "empty":
                settled[split].append(record)
                continue
            is_meant = options.unlabelled or reason in _LEFT_OUT_ON_PURPOSE
            severity: Severity = "repaired" if is_meant else "warning"
            remedy = "" if is_meant else " If it shows no objects, pass --unlabelled empty."
            message = f"left out: {reason.value}.{remedy}"
            problems.report("unlabelled", record.image, message, "", split, severity)
    return {split: records for split, records in settled.items() if any(r.file for r in records)}


def _possibly_empty(splits: Splits, index: FileIndex, problems: Problems) -> Splits:
    """Without the images that can't be taken for empty, whatever the user says.

    Those are the ones whose labels are in a format that we didn't read, and whole folders without
    labels, unless a list puts them in a labelled split.
    """

    def key(path: Path) -> tuple:
        return index.place(path), path.stem.casefold()

    label_files = {key(path): path for path in index.with_suffix(".txt", ".xml", ".json")}
    labelled = {r.image.parent for records in splits.values() for r in records if r.file}
    usable: Splits = {}
    for split, records in splits.items():
        listed = set(index.listed.get(split, ()) if any(r.file for r in records) else ())
        usable[split] = []
        for record in records:
            image = record.image
            if record.no_labels is NoLabels.NO_FILE and (other := label_files.get(key(image))):
                message = f"left out: its labels, {other}, are in another format. Convert them."
                problems.report("other-format", image, message, "", split, "warning")
            elif image.parent in labelled or image in listed:
                usable[split].append(record)
            else:
                message = (
                    "left out: no image in its folder has labels. If they show no objects, give "
                    "them empty label files."
                )
                problems.report("unlabelled", image, message, severity="warning")
        for folder in sorted({record.image.parent for record in usable[split]} - labelled):
            message = "no image here has a label file, though a list puts them in a split."
            problems.report("all-empty", folder, message, "", split, "warning")
    return usable


def _ask_if_most(splits: Splits, root: Path, problems: Problems) -> None:
    """A few images without labels show no objects. Most may as well not be labelled yet."""

    def ask(records: list[Record], reasons: tuple[NoLabels, ...], split: str | None) -> None:
        doubtful = [record for record in records if record.no_labels in reasons]
        total = len(doubtful) + sum(record.no_labels is None for record in records)
        if 2 * len(doubtful) > total:
            what = f"in {split} have no labels" if split else "are in no label file"
            message = (
                f"{len(doubtful)} of the {total} images {what}, such as "
                f"{doubtful[0].image.name}. Pass --unlabelled empty if they show no objects, or "
                "--unlabelled skip if they are not labelled yet."
            )
            problems.report("mostly-unlabelled", root, message, split=split)

    for split, records in splits.items():
        ask(records, _EMPTY_BY_DEFAULT, split)
    # An image that no table lists may belong to any split.
    ask([r for records in splits.values() for r in records], (NoLabels.NOT_IN_TABLE,), None)


def _refuse_unread_files(records: list[Record], index: FileIndex) -> None:
    """One label file was given as the data, and the images that it lacks may be in another."""
    read = {record.source for record in records if record.file}
    if not (read and any(record.no_labels in _UNLISTED for record in records)):
        return
    for path in index.with_suffix(min(read).suffix.lower()):
        if path not in read and index.split_of_labels(path):
            raise SpeckDetError(
                f"{path} may label the images that {min(read).name} doesn't list, so they can't "
                "count as empty. Pass the whole folder as the data."
            )
