"""Text files that list the images of a split, such as train.txt and VOC's image sets."""

from collections import defaultdict
from itertools import product
from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.discovery.split_names import SPLIT_WORDS, readings, splits_among
from speckdet.errors import SpeckDetError
from speckdet.files import read_text

#: The list of each split.
Division = dict[str, Path]
_VOC_SETS = ["imagesets", "main"]


def find_lists(index: FileIndex) -> Division:
    """Those at the top of the folder or in VOC's place. Else, if no folder is a split, the lists
    anywhere that name the most of the set's images.
    """
    texts = [path for path in index.with_suffix(".txt") if readings(path.stem)]
    texts = [path for path in texts if not index.find_image(path.name, None, path)]
    usual = {
        SPLIT_WORDS[path.stem.lower()]: path
        for path in texts
        if path.stem.lower() in SPLIT_WORDS
        and (path.parent == index.root or path.as_posix().lower().split("/")[-3:-1] == _VOC_SETS)
    }
    if usual or any(map(index.split_of, index.images)):
        return usual
    divisions = _divisions(texts, index)
    if not divisions:
        return {}
    contents = [
        {split: _images_named(index, path, split) for split, path in division.items()}
        for division in divisions
    ]
    covered = [set().union(*content.values()) for content in contents]
    best = max(range(len(divisions)), key=lambda row: len(covered[row]))
    chosen = max(divisions[best].values())
    for division, content, images in zip(divisions, contents, covered):
        if content != contents[best] and not images < covered[best]:
            raise SpeckDetError(
                f"{chosen} and {max(division.values())} belong to different divisions of the "
                "images. Name the lists to use in a data.yaml, as `train: FILE` and `val: FILE`."
            )
    if len(divisions) > 1:
        message = "of several divisions, this one is used, since it has the most images."
        index.problems.report("several-divisions", chosen, message, severity="repaired")
    return divisions[best]


def _divisions(texts: list[Path], index: FileIndex) -> list[Division]:
    """Lists belong together if they lie in one folder, and differ only in the split's word."""
    by_folder = defaultdict(list)
    for path in texts:
        by_folder[path.parent].append(path)
    divisions: dict[tuple[Path, str, str], Division] = defaultdict(dict)
    for folder, paths in by_folder.items():
        named = splits_among(path.stem for path in paths)
        for path in paths:
            if path.stem in named and _lists_images(index, path):
                split, before, after = named[path.stem]
                divisions[folder, before, after][split] = path
    return list(divisions.values())


def _lists_images(index: FileIndex, path: Path) -> bool:
    return any(_find(index, name, path, None) for name in list(_names(path).values())[:20])


def _images_named(index: FileIndex, path: Path, split: str) -> set[Path]:
    return {image for name in _names(path).values() for image in _find(index, name, path, split)}


def listed_images(index: FileIndex, path: Path, split: str) -> list[Path]:
    """A line that names no image, or several, joins the index's problems."""
    images = []
    for number, name in _names(path).items():
        found = _find(index, name, path, split)
        if len(found) == 1:
            images += found
        else:
            index.problems.append(index.image_problem(name, found, path, split, f"line {number}"))
    return list(dict.fromkeys(images))


def _names(path: Path) -> dict[int, str]:
    lines = enumerate(read_text(path).splitlines(), start=1)
    return {number: line.strip() for number, line in lines if line.strip()}


def _find(index: FileIndex, name: str, path: Path, split: str | None) -> list[Path]:
    # A list may take an image out of another split's folder, and a bare name may hold dots,
    # which must not be taken for a suffix.
    for in_split, spelling in product((split, None), (f"{name}.txt", name)):
        if found := index.find_image(spelling, in_split, path):
            return found
    return []
