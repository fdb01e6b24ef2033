"""Which folders and label files are named for a split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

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
_SPLIT_WORD = re.compile("|".join(sorted(SPLIT_WORDS, key=len, reverse=True)))


class SplitName(NamedTuple):
    """A name that is read as a split's word, with the text around that."""

    split: str
    before: str
    after: str

    @property
    def is_whole(self) -> bool:
        """As val and val2017 are."""
        return not self.before and re.fullmatch(r"[-_ ]?\d*", self.after) is not None

    @property
    def is_word(self) -> bool:
        """As in val_gardena, and not in valley."""
        return not (self.before[-1:].isalpha() or self.after[:1].isalpha())


def readings(name: str) -> list[SplitName]:
    name = name.lower()
    return [
        SplitName(SPLIT_WORDS[match[0]], name[: match.start()], name[match.end() :])
        for match in _SPLIT_WORD.finditer(name)
    ]


def splits_among(siblings: Iterable[str]) -> dict[str, SplitName]:
    """The names that are a split as a whole, or that differ from a sibling only in that word.

    Beside such a pair, a name of the same family is a split too: DET-test-dev beside DET-train
    and DET-val.
    """
    by_name = {name: readings(name) for name in siblings}
    splits_in = defaultdict(set)
    for name in by_name:
        for reading in by_name[name]:
            splits_in[reading.before, reading.after].add(reading.split)
    pairs = {around for around, splits in splits_in.items() if any(around) and len(splits) > 1}
    starts = {before for before, _ in pairs}
    ends = {after for _, after in pairs}

    def is_split(reading: SplitName) -> bool:
        in_family = reading.is_word and (reading.before in starts or reading.after in ends)
        return reading.is_whole or in_family or (reading.before, reading.after) in pairs

    named = {}
    for name in by_name:
        if first := next(filter(is_split, by_name[name]), None):
            named[name] = first
    return named


class SplitNames:
    """The split of each file under a data set's folder, as far as names give one."""

    def __init__(self, root: Path, files: Sequence[Path], images: Sequence[Path]):
        folders = {path.parent for path in files}
        folders |= {above for folder in folders for above in folder.parents}
        self._children = defaultdict(list)
        for folder in sorted(folders):
            if root in folder.parents:
                self._children[folder.parent].append(folder)
        #: The split of each folder. The outermost name counts.
        self._folder_splits: dict[Path, str | None] = {root: None}
        #: The names of the folders that are splits, in lower case.
        self.split_folders: set[str] = set()
        #: Folders such as test_site, which are no split though they lie beside splits.
        self.doubtful_folders: list[Path] = []
        place_names = [image.stem for image in images]
        for parent, children in self._children.items():
            named = splits_among(child.name for child in children)
            self.split_folders.update(name.lower() for name in named)
            for child in children:
                split = named[child.name].split if child.name in named else None
                self._folder_splits[child] = self._folder_splits[parent] or split
                if not split:
                    place_names.append(child.name)
                is_held_back = any(r.is_word and r.split != "train" for r in readings(child.name))
                if named and is_held_back and not self._folder_splits[child]:
                    self.doubtful_folders.append(child)
        self._places = {_words(name) for name in place_names if _SPLIT_WORD.search(name.lower())}
        stems = defaultdict(list)
        for path in set(files) - set(images):
            stems[path.parent, path.suffix].append(path.stem)
        self._file_splits = {key: splits_among(names) for key, names in stems.items()}

    def of_folder(self, folder: Path) -> str | None:
        return self._folder_splits.get(folder)

    def of_label_file(self, path: Path) -> str | None:
        """Any word of its name may be the split, as in instances_val.json, unless that word is
        part of what an image or a folder is called, as in val_gardena.geojson.
        """
        if named := self._file_splits.get((path.parent, path.suffix), {}).get(path.stem):
            return named.split
        words = _words(path.stem)
        runs = (words[start:end] for end in range(len(words) + 1) for start in range(end - 1))
        splits = [SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS]
        if splits and not any(run in self._places for run in runs):
            return splits[-1]
        return self.of_folder(path.parent)


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[a-z]+|\d+", name.lower()))
