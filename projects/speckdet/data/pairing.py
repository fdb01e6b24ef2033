"""Which label file goes with which image, in formats that have one file per image."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats.records import Reading
from speckdet.data.split_rules import apply_lists


def pair_with_images(
    tree: FileIndex, files: Sequence[Path], reading: Reading
) -> Iterator[tuple[str, Path, Path | None]]:
    """Yield (split, image, label file). An image without a file has no objects.

    Where a whole folder has no label file, its images are unlabelled rather than empty.
    """
    labels = _match(tree, files, reading)
    labelled_folders = {image.parent for image in labels}
    splits = apply_lists(tree, _splits_by_folder(tree, labels, labelled_folders))

    others = {
        (tree.place(path), path.stem.casefold()): path
        for path in tree.with_suffix(".txt", ".xml", ".json")
    }

    used = set()
    for split, images in splits.items():
        if any(image in labels for image in images):
            used.update(images)
            for image in images:
                other = others.get((tree.place(image), image.stem.casefold()))
                if other and image not in labels:
                    message = f"left out: its labels, {other}, are in another format. Convert them."
                    reading.report("other-format", image, message, "", split, "warning")
                else:
                    yield split, image, labels.get(image)
            for folder in sorted({image.parent for image in images} - labelled_folders):
                message = "no image here has a label file, so all count as showing no objects."
                reading.report("all-empty", folder, message, "", split, "warning")

    left_out = Counter((i.parent, i in labels) for i in tree.images if i not in used)
    for (folder, labelled), count in left_out.items():
        cause = (
            "they are in no split. Add them to train, val or test."
            if labelled
            else "they have no label files. If they show no objects, give them empty ones."
        )
        reading.report(
            "unlabelled", folder, f"{count} image(s) left out: {cause}", severity="warning"
        )


def _match(tree: FileIndex, files: Sequence[Path], reading: Reading) -> dict[Path, Path]:
    labels: dict[Path, Path] = {}
    label_places = {tree.place(path) for path in files}
    for path in files:
        split = tree.split_of(path)
        found = tree.find_image(path.name, split, near=path)
        own = tree.place(path)
        # An image elsewhere is a namesake if either folder has a counterpart of its own.
        found = [
            image
            for image in found
            if tree.place(image) == own
            or not (tree.place(image) in label_places or (own and own in tree.image_places))
        ]
        if len(found) != 1:
            reading.problems.append(tree.image_problem(path.stem, found, path, split))
        elif found[0] in labels:
            message = f"{labels[found[0]]} labels the same image, {found[0]}. Remove one of them."
            reading.report("two-label-files", path, message, split=split)
        else:
            labels[found[0]] = path
    return labels


def _splits_by_folder(
    tree: FileIndex, labels: dict[Path, Path], labelled_folders: set[Path]
) -> dict[str, list[Path]]:
    splits: dict[str | None, list[Path]] = defaultdict(list)
    for image in tree.images:
        if image.parent in labelled_folders:
            splits[tree.split_of(image) or tree.split_of(labels.get(image, image))].append(image)
    unnamed = splits.pop(None, [])
    named = {str(split): images for split, images in splits.items()}
    return named if "train" in named or not unnamed else {"train": unnamed, **named}
