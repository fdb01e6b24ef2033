"""Which scenes a file of shapes on the ground is meant for."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats.label_file import LabelFile
from speckdet.imagery.geo.dates import dates_in_names, same_date
from speckdet.imagery.scene import Scene, dates_of


class SceneChoice:
    """A file labels the scenes of its name, else those of its folder, split and date."""

    def __init__(self, paths: Sequence[Path], scenes: dict[Path, Scene], index: FileIndex):
        self._scenes = scenes
        self._index = index
        self._dates = dict(zip(scenes, dates_of(list(scenes.values()))))
        self.scene_dates = set(filter(None, self._dates.values()))
        self._file_dates = dict(zip(paths, dates_in_names(paths)))
        self._several_dates = len(set(filter(None, self._file_dates.values()))) > 1
        several_folders = len({path.parent for path in paths}) > 1
        self._folders = {folder for image in scenes for folder in image.parents if several_folders}
        self._by_words = defaultdict(list)
        self._starts = Counter[tuple[str, ...]]()
        for image in scenes:
            words = _words(image.stem)
            self._starts.update(words[:length] for length in range(1, len(words)))
            if len(image.stem) > 2 and not image.stem.isdecimal():
                self._by_words[words].append(image)

    def named(self, path: Path) -> list[Path]:
        """As harbour.geojson is for harbour.tif, and harbour_ships.geojson too."""
        split = self._index.split_of(path, by_name=True)
        if named := [
            i for i in self._index.find_image(path.name, split, path) if i in self._scenes
        ]:
            return named
        words = _words(path.stem)
        belongs = self._by_place(path)
        for length in reversed(range(1, len(words))):
            for part in (words[:length], words[-length:]):
                # But harbour_ships also labels harbour_2.tif, if there is one.
                named = (
                    []
                    if self._starts[part]
                    else list(filter(belongs, self._by_words.get(part, ())))
                )
                if named:
                    return named
        return []

    def rule(self, path: Path, file: LabelFile) -> Callable[[Path], bool] | None:
        """For a file that is named for no scene. None, with an error, if its date is none's."""
        date = self._file_dates[path]
        belongs = self._by_place(file.path)
        if date is None or not (self.scene_dates or self._several_dates):
            return belongs
        if same := {own for own in self.scene_dates if same_date(own, date)}:
            return lambda image: self._dates[image] in same and belongs(image)
        known = ", ".join(sorted(self.scene_dates)[:5]) or "not known"
        file.report(
            "unclear-scene",
            f"it is dated {date}, but no scene is: their dates are {known}. Name it as the scene "
            "that it was drawn on, or take the date out of its name if it labels them all.",
        )
        return None

    def _by_place(self, path: Path) -> Callable[[Path], bool]:
        split = self._index.split_of(path, by_name=True)
        anywhere = path.parent not in self._folders
        return lambda image: (
            (split is None or self._index.split_of(image) in (split, None))
            and (anywhere or image.is_relative_to(path.parent))
        )


def _words(stem: str) -> tuple[str, ...]:
    return tuple(re.split(r"[-_. ]+", stem.casefold()))
