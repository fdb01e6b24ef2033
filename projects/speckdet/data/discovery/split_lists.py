"""Text files that list the images of a split, such as train.txt and VOC's image sets."""

from collections import defaultdict
from itertools import product
from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.discovery.split_names import SPLIT_WORDS, named_splits, readings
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
    return _fullest_division(texts, index)


def _fullest_division(texts: list[Path], index: FileIndex) -> Division:
    """Lists belong together if they lie in one folder, and differ only in the split's word."""
    divisions: dict[tuple, Division] = defaultdict(dict)
    contents: dict[tuple, set[tuple[str, Path]]] = defaultdict(set)
    for path, (split, before, after) in named_splits({p: p.stem for p in texts}).items():
        images = {i for name in _names(path).values() for i in _find(index, name, path, split)}
        if images:
            divisions[path.parent, before, after][split] = path
            contents[path.parent, before, after].update((split, image) for image in images)
    if not divisions:
        return {}
    covered = {key: {image for _, image in content} for key, content in contents.items()}
    best = max(covered, key=lambda key: len(covered[key]))
    chosen = max(divisions[best].values())
    for key, division in divisions.items():
        if contents[key] != contents[best] and not covered[key] < covered[best]:
            raise SpeckDetError(
                f"{chosen} and {max(division.values())} belong to different divisions of the "
                "images. Name the lists to use in a data.yaml, as `train: FILE` and `val: FILE`."
            )
    message = (
        "it and the lists beside it divide the images. To use others, name them in a data.yaml. "
        "To use none, move them out of the set."
    )
    index.problems.report("split-lists", chosen, message, severity="repaired")
    return divisions[best]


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
