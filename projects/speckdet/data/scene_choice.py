"""Which scenes a file of shapes on the ground is meant for."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats.label_file import LabelFile
from speckdet.imagery.dates import dates_in_names, same_date
from speckdet.imagery.scene import Scene, dates_of


class SceneChoice:
    """Which scenes a file labels: those of its name, else those of its date, else all."""

    def __init__(self, files: Sequence[LabelFile], scenes: dict[Path, Scene], index: FileIndex):
        self._scenes, self._index, paths = scenes, index, [file.path for file in files]
        self._dates = dict(zip(scenes, dates_of(list(scenes.values()))))
        self._file_dates = dict(zip(paths, dates_in_names(paths)))
        self._several_folders = len({path.parent for path in paths}) > 1
        self._by_words = defaultdict(list)
        for image in scenes:
            if len(image.stem) > 2 and not image.stem.isdecimal():
                self._by_words[_words(image.stem)].append(image)

    def for_file(self, file: LabelFile, split: str | None) -> tuple[list[Scene], bool]:
        """The scenes, and whether the file is named for them."""
        path, index = file.path, self._index
        if named := [i for i in index.find_image(path.name, split, path) if i in self._scenes]:
            return [self._scenes[image] for image in named], True
        images = [i for i in self._scenes if split is None or index.split_of(i) in (split, None)]
        if self._several_folders:
            images = [image for image in images if image.is_relative_to(path.parent)] or images
        words = _words(path.stem)
        for length in reversed(range(1, len(words))):  # Such as harbour_ships for harbour.tif.
            parts = (words[:length], words[-length:])
            named = [i for part in parts for i in self._by_words.get(part, ()) if i in images]
            # But harbour_ships also labels harbour_2.tif, if there is one.
            if named and not any(
                i not in named and _words(i.stem)[:length] in parts for i in images
            ):
                return [self._scenes[image] for image in dict.fromkeys(named)], True
        return [self._scenes[image] for image in self._of_its_date(file, images)], False

    def _of_its_date(self, file: LabelFile, images: list[Path]) -> list[Path]:
        date, dated = self._file_dates[file.path], {i: d for i in images if (d := self._dates[i])}
        if date is None or (not dated and len(set(self._file_dates.values()) - {None}) == 1):
            return images
        if same := [image for image, own in dated.items() if same_date(own, date)]:
            return same
        known = ", ".join(sorted(set(dated.values()))[:5]) or "not known"
        file.report(
            "unclear-scene",
            f"it is dated {date}, but no scene is: their dates are {known}. Name it as the scene "
            "that it was drawn on, or take the date out of its name if it labels them all.",
        )
        return []


def _words(stem: str) -> tuple[str, ...]:
    return tuple(re.split(r"[-_. ]+", stem.casefold()))
