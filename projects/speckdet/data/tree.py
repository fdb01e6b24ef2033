"""The files under a data set's folder, and the split that each belongs to."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from speckdet.data.dataset import Problem
from speckdet.data.raster import IMAGE_SUFFIXES

SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
    "trainval": "trainval",
}
IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages"}
LABEL_FOLDERS = {"labels", "label", "labeltxt", "annotations", "annotation", "annfiles"}
#: Marks a folder that SpeckDet wrote, whose pictures and results are not data.
OUTPUT_MARKER = ".speckdet"
PREVIEW_SUFFIX = ".preview.jpg"


class Tree:
    def __init__(self, root: Path):
        self.root = root
        self.files = list(walk(root))
        self.images = self.with_suffix(*IMAGE_SUFFIXES)
        #: Class names from a data.yaml or classes.txt.
        self.class_names: list[str] = []
        #: The images of each split, where a data.yaml or VOC's image sets list them.
        self.listed: dict[str, list[Path]] = {}
        self.problems: list[Problem] = []
        self._depth = len(root.parts)
        self._by_stem = defaultdict(list)
        for image in self.images:
            self._by_stem[_fold(image.stem)].append(image)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def split_of(self, path: Path, by_name: bool = False) -> str | None:
        """The split that a file's folders name; with `by_name`, its own name counts first."""
        folders = [part.lower() for part in path.parts[self._depth : -1]]
        whole = [folder.rstrip("0123456789") for folder in folders]
        words = re.findall("[a-z]+", " ".join(folders))
        own = re.findall("[a-z]+", path.stem.lower())[::-1] if by_name else []
        return next((SPLIT_WORDS[w] for w in (*own, *whole, *words) if w in SPLIT_WORDS), None)

    def find_image(self, name: str, split: str | None, near: Path) -> list[Path]:
        """The images that a name in the file `near` may mean. More than one is ambiguous."""
        wanted = PurePosixPath(name.replace("\\", "/"))
        found = self._by_stem.get(_fold(wanted.stem)) or self._by_stem.get(_fold(wanted.name), [])
        if len(found) < 2:
            return found
        parts = [_fold(part) for part in reversed(wanted.parts)]
        preferences: list[Callable[[Path], int]] = [
            lambda image: _shared([_fold(part) for part in reversed(image.parts)], parts),
            lambda image: self.split_of(image) == split,
            lambda image: self._place(image) == self._place(near),
            lambda image: _shared(image.parts, near.parts),
            lambda image: image.parent.name.lower() in IMAGE_FOLDERS,
            lambda image: image.stem == wanted.stem,
        ]
        for preference in preferences:
            best = max(map(preference, found))
            found = [image for image in found if preference(image) == best]
        return found

    def image_problem(
        self, name: Path | str, found: list[Path], file: Path, split: str | None, where: str = ""
    ) -> Problem:
        """What to report when `find_image` finds no image, or several."""
        if found:
            message = f"{name} could be {found[0]} or {found[1]}. Rename or move one of them."
            return Problem("error", "ambiguous-image", file, message, where, split)
        message = f"no image {name} under {self.root}. Add it, or remove its labels."
        return Problem("error", "missing-image", file, message, where, split)

    def _place(self, path: Path) -> list[str]:
        """A file's folders, without those that only say whether it is an image or a label."""
        folders = [part.lower() for part in path.parts[self._depth : -1]]
        return [folder for folder in folders if folder not in IMAGE_FOLDERS | LABEL_FOLDERS]


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Files in name order, through links, without hidden files or SpeckDet's own output."""
    real = folder.resolve()
    if real in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name.endswith(("__MACOSX", PREVIEW_SUFFIX)):
            continue
        if not entry.is_dir():
            yield path
        elif not (path / OUTPUT_MARKER).exists():
            yield from walk(path, above | {real})


def make_output_folder(folder: Path) -> None:
    """Marks it as SpeckDet's only if it is new or empty: a user's own folder may hold data."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / OUTPUT_MARKER).touch()


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _shared(first: tuple[str, ...] | list[str], second: tuple[str, ...] | list[str]) -> int:
    """The length of the start that two paths have in common."""
    pairs = list(zip(first, second))
    return next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs))
