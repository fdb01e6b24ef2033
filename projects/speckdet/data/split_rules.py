"""Which split an image is in, where its label file doesn't say."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats.records import Reading


def apply_lists(tree: FileIndex, by_folder: dict[str, list[Path]]) -> dict[str, list[Path]]:
    """Lists override folders. If none is for training, the training images are those left over."""
    if not tree.listed or tree.listed.keys() & {"train", "trainval"}:
        return tree.listed or by_folder
    listed = {image for images in tree.listed.values() for image in images}
    return {"train": [i for i in by_folder.get("train", []) if i not in listed], **tree.listed}


def split_undivided(reading: Reading, tree: FileIndex) -> Reading:
    """Labels of many images that have no splits of their own take those of lists or folders."""
    if list(reading.splits) != ["train"]:
        return reading
    records, by_folder = reading.splits["train"], defaultdict(list)
    for record in records:
        named = tree.split_of(record.source, by_name=True)
        by_folder[named or tree.split_of(record.image) or "train"].append(record.image)
    if len(by_folder) == 1:  # One folder divides nothing, whatever it is called.
        if not tree.listed:
            return reading
        by_folder = defaultdict(list, train=[record.image for record in records])

    members = {split: set(images) for split, images in apply_lists(tree, by_folder).items()}
    reading.splits = {}
    for record in records:
        splits = [split for split, images in members.items() if record.image in images]
        for split in splits:
            reading.add(split, record)
        if not splits:
            message = "left out: it is in no split. Add it to train, val or test."
            reading.report("unlabelled", record.image, message, severity="warning")
    # A fault in the one label file now concerns every split.
    reading.problems = [replace(problem, split=None) for problem in reading.problems]
    reading.category_ids = dict.fromkeys(reading.splits, reading.category_ids.get("train", []))
    return reading
