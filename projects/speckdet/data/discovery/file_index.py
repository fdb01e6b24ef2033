"""The files under a data set's folder, and the split that each belongs to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from speckdet.data.discovery.masks import find_masks
from speckdet.data.discovery.split_names import SplitNames
from speckdet.data.problems import Problem, Problems
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.products.band_files import group_band_files
from speckdet.imagery.io.sources import is_scene, source_path, walk
from speckdet.imagery.scene import Scene

_SHARED_IMAGES = {"train": ["trainval"], "val": ["trainval"], "trainval": ["train", "val"]}
_STATED_FOLDERS = 4
IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages"}
LABEL_FOLDERS = {"labels", "label", "labeltxt", "annotations", "annotation", "annfiles"}
#: Label Studio puts this before the name of an upload.
_UPLOAD_TAG = re.compile("^[0-9a-f]{8}-")


class FileIndex:
    """The files under a folder, and what a data.yaml or lists say of them."""

    def __init__(self, root: Path):
        self.root = root
        self.files = list(walk(root))
        sources = group_band_files([path for path in self.files if is_scene(path)])
        self._sources = {source_path(source): source for source in sources}
        self.split_names = SplitNames(root, self.files, list(self._sources))
        #: Class names from a data.yaml or classes.txt.
        self.class_names: list[str] = []
        #: The images of each split, where a data.yaml or VOC's image sets list them.
        self.listed: dict[str, list[Path]] = {}
        #: Whether YOLO lines end in keypoints, and so are no polygons.
        self.keypoints = False
        self.problems = Problems()
        self._scenes: dict[Path, Scene] = {}
        self.images = self._without_masks(list(self._sources))
        self._depth = len(root.parts)
        # Video frames repeat their names in every folder, so a name alone may match thousands.
        self._by_ending = defaultdict(list)
        self._by_place = defaultdict(list)
        self._folder_endings: set[tuple[str, ...]] = {()}
        self._stems_by_upload = defaultdict(set)
        for image in self.images:
            stem = _fold(image.stem)
            self._stems_by_upload[_as_uploaded(stem)].add(stem)
            folders = _upwards(image)
            self._by_place[stem, self.place(image)].append(image)
            for depth in range(min(len(folders), _STATED_FOLDERS) + 1):
                self._by_ending[stem, folders[:depth]].append(image)
                self._folder_endings.add(folders[:depth])
        self.image_places = {place for _, place in self._by_place}
        self._image_splits = {self.split_of(images[0]) for images in self._by_place.values()}

    def _without_masks(self, images: list[Path]) -> list[Path]:
        namesakes = defaultdict(list)
        for image in images:
            namesakes[_fold(image.stem), self.split_of(image)].append(image)
        masks = find_masks(list(namesakes.values()), self.scene)
        for folder, suffix in sorted({(mask.parent, mask.suffix) for mask in masks}):
            message = f"its {suffix} files are masks of other images, and are not used."
            self.problems.report("masks", folder, message, severity="repaired")
        return [image for image in images if image not in masks]

    def scene(self, image: Path) -> Scene:
        """An image's scene, which is opened the first time that it is asked for."""
        if image not in self._scenes:
            self._scenes[image] = open_scene(self._sources[image])
        return self._scenes[image]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def split_of(self, path: Path) -> str | None:
        """The split that a file's folders name."""
        return self.split_names.of_folder(path.parent)

    def split_of_labels(self, path: Path) -> str | None:
        """For a file that labels many images. Its own name counts first."""
        return self.split_names.of_label_file(path)

    def find_image(self, name: str, split: str | None, near: Path) -> list[Path]:
        """The images that a name in the file `near` may mean. More than one is ambiguous.

        Names repeat across folders and splits, and a missing image must not be taken from another.
        So the folders in `name` count as far as any image lies in such, and then the split does.
        """
        written = PurePosixPath(name.replace("\\", "/"))
        folders = _upwards(written)
        while folders not in self._folder_endings:
            folders = folders[:-1]
        stems = self._stems_meant(written)
        beside = self._by_place.get((stems[0], self.place(near))) if name == near.name else None
        found = beside or [i for stem in stems for i in self._by_ending.get((stem, folders), ())]
        names_a_split = not self.split_names.split_folders.isdisjoint(folders)
        if split in self._image_splits - {None} and not names_a_split:
            fitting = {split, None, *_SHARED_IMAGES.get(str(split), ())}
            found = [image for image in found if self.split_of(image) in fitting]
        if len(found) < 2:
            return found

        preferences: list[Callable[[Path], int]] = [
            lambda image: _shared(_upwards(image), _upwards(written)),
            lambda image: self.split_of(image) == split,
            lambda image: _fold(image.name) == _fold(written.name),
            lambda image: self.place(image) == self.place(near),
            lambda image: _shared(image.parts, near.parts),
            lambda image: image.parent.name.lower() in IMAGE_FOLDERS,
            lambda image: image.stem == written.stem,
        ]
        for preference in preferences:
            best = max(map(preference, found))
            found = [image for image in found if preference(image) == best]
        return found

    def _stems_meant(self, name: PurePath) -> list[str]:
        """Labelling tools escape a name as in a URL, and rename what is uploaded."""
        unescaped = unquote(name.stem)
        untagged = _UPLOAD_TAG.sub("", unescaped)
        for stem in map(_fold, (name.stem, name.name, unescaped, untagged)):
            if (stem, ()) in self._by_ending:
                return [stem]
        renamed = self._stems_by_upload.get(_fold(untagged)) if untagged != unescaped else None
        return sorted(renamed or [""])

    def image_problem(
        self, name: Path | str, found: list[Path], file: Path, split: str | None, where: str = ""
    ) -> Problem:
        """What to report when `find_image` finds no image, or several."""
        if found:
            message = f"{name} could be {found[0]} or {found[1]}. Rename or move one of them."
            return Problem("error", "ambiguous-image", file, message, where, split)
        message = f"no image {name} under {self.root}. Add it, or remove its labels."
        return Problem("error", "missing-image", file, message, where, split)

    def place(self, path: Path) -> tuple[str, ...]:
        """A file's folders, without those that only say whether it is an image or a label."""
        folders = [part.lower() for part in path.parts[self._depth : -1]]
        return tuple(folder for folder in folders if folder not in IMAGE_FOLDERS | LABEL_FOLDERS)


def _upwards(path: PurePath) -> tuple[str, ...]:
    """Its folders, innermost first."""
    return tuple(_fold(part) for part in reversed(path.parts[:-1]))


def _as_uploaded(stem: str) -> str:
    """By Django's rule for file names, which Label Studio follows."""
    return re.sub(r"[^-\w.]", "", stem.strip().replace(" ", "_"))


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _shared(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    """The length of the start that two paths have in common."""
    pairs = list(zip(first, second))
    return next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs))
