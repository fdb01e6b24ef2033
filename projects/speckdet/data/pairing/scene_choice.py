"""Which scenes a file of shapes on the ground is meant for."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats.label_file import LabelFile
from speckdet.imagery.geo.dates import dates_in_names
from speckdet.imagery.scene import Scene, dates_of


class SceneChoice:
    """A file labels the scenes of its name, else those of its folder, split and date."""

    def __init__(self, paths: Sequence[Path], scenes: dict[Path, Scene], index: FileIndex):
        self._scenes = scenes
        self._index = index
        self._by_date = defaultdict(list)
        self._within_period = defaultdict(list)  # by year, month and day
        for image, date in zip(scenes, dates_of(list(scenes.values()))):
            if date:
                self._by_date[date].append(image)
                for period in _periods(date):
                    self._within_period[period].append(image)
        self.scene_dates = set(self._by_date)
        self._file_dates = dict(zip(paths, dates_in_names(paths)))
        self._several_dates = len(set(filter(None, self._file_dates.values()))) > 1
        #: Label files in several folders are each for the scenes under their own.
        self._under = defaultdict(list)
        if len({path.parent for path in paths}) > 1:
            for image in scenes:
                for folder in image.parents:
                    self._under[folder].append(image)
        self._by_words = defaultdict(list)
        self._starts = Counter[tuple[str, ...]]()
        for image in scenes:
            words = _words(image.stem)
            self._starts.update(words[:length] for length in range(1, len(words)))
            if len(image.stem) > 2 and not image.stem.isdecimal():
                self._by_words[words].append(image)

    def named(self, path: Path) -> list[Path]:
        """As harbour.geojson is for harbour.tif, and harbour_ships.geojson too."""
        namesakes = self._index.find_image(path.name, self._index.split_of_labels(path), path)
        if named := [image for image in namesakes if image in self._scenes]:
            return named
        words = _words(path.stem)
        for length in reversed(range(1, len(words))):
            for name in (words[:length], words[-length:]):
                # But harbour_ships also labels harbour_2.tif, if there is one.
                images = [] if self._starts[name] else self._by_words.get(name, [])
                if named := self._in_place(images, path):
                    return named
        return []

    def date_of(self, path: Path) -> str | None:
        """The date in a file's name, if dates tell scenes or files apart."""
        return self._file_dates[path] if self.scene_dates or self._several_dates else None

    def dated(self, date: str) -> list[Path]:
        """The scenes of a date, as far as both are known."""
        vaguer = [
            image for period in _periods(date)[:-1] for image in self._by_date.get(period, ())
        ]
        return vaguer + self._within_period.get(date, [])

    def candidates(self, path: Path, file: LabelFile) -> list[Path] | None:
        """For a file that is named for no scene. None, with an error, if no scene has its date."""
        date = self.date_of(path)
        if date is None:
            return self._in_place(self._under.get(path.parent, list(self._scenes)), file.path)
        if not self.dated(date):
            known = ", ".join(sorted(self.scene_dates)[:5]) or "not known"
            file.report(
                "unclear-scene",
                f"it is dated {date}, but no scene is: their dates are {known}. Name it as the "
                "scene that it was drawn on, or take the date out of its name if it labels them "
                "all.",
            )
            return None
        return self._in_place(self.dated(date), file.path)

    def _in_place(self, images: Sequence[Path], path: Path) -> list[Path]:
        """Those in the file's split and under its folder."""
        split = self._index.split_of_labels(path) if images else None
        anywhere = path.parent not in self._under
        return [
            image
            for image in images
            if (split is None or self._index.split_of(image) in (split, None))
            and (anywhere or image.is_relative_to(path.parent))
        ]


def _periods(date: str) -> list[str]:
    """Its year, month and day, as far as it has them."""
    return [date[:length] for length in (4, 7, 10) if length <= len(date)]


def _words(stem: str) -> tuple[str, ...]:
    return tuple(re.split(r"[-_. ]+", stem.casefold()))
