"""Which folders and label files are named for a split."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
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
        """With no other word beside it, as in val, val2017 and 02_val."""
        return not any(map(str.isalpha, self.before + self.after))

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


def named_splits(names: Mapping[Path, str]) -> dict[Path, SplitName]:
    """Those whose name is a split as a whole, or differs only in that word from one beside it.

    Beside such a pair, a name of the same family is a split too: DET-test-dev beside DET-train
    and DET-val.
    """
    splits_in = defaultdict(set)
    for path, name in names.items():
        for split, before, after in readings(name):
            splits_in[path.parent, before, after].add(split)
    pairs = {key for key, splits in splits_in.items() if any(key[1:]) and len(splits) > 1}
    starts = {(folder, before) for folder, before, _ in pairs}
    ends = {(folder, after) for folder, _, after in pairs}
    named: dict[Path, SplitName] = {}
    for path, name in names.items():
        for reading in readings(name):
            is_paired = (path.parent, reading.before, reading.after) in pairs
            is_kin = (path.parent, reading.before) in starts or (path.parent, reading.after) in ends
            if reading.is_whole or is_paired or (reading.is_word and is_kin):
                named.setdefault(path, reading)
    return named


class SplitNames:
    """The split of each file under a data set's folder, as far as names give one."""

    def __init__(self, root: Path, files: Sequence[Path], images: Sequence[Path]):
        homes = {path.parent for path in files}
        folders = {f for home in homes for f in (home, *home.parents) if root in f.parents}
        split_folders = named_splits({folder: folder.name for folder in folders})
        #: The names of the folders that are splits, in lower case.
        self.split_folders = {folder.name.lower() for folder in split_folders}
        #: The split of each folder. The outermost name counts.
        self._folder_splits: dict[Path, str] = {}
        for folder in sorted(folders):
            if folder.parent in self._folder_splits:
                self._folder_splits[folder] = self._folder_splits[folder.parent]
            elif folder in split_folders:
                self._folder_splits[folder] = split_folders[folder].split
        places = [image.stem for image in images]
        places += [folder.name for folder in folders - split_folders.keys()]
        self._places = {_words(name) for name in places if readings(name)}
        self._split_files = named_splits({path: path.stem for path in set(files) - set(images)})

    def of_folder(self, folder: Path) -> str | None:
        return self._folder_splits.get(folder)

    def of_label_file(self, path: Path) -> str | None:
        """Any word of its name may be the split, as in instances_val.json, unless that word is
        part of what an image or a folder is called, as in val_gardena.geojson.
        """
        if named := self._split_files.get(path):
            return named.split
        words = _words(path.stem)
        runs = (words[start:end] for end in range(len(words) + 1) for start in range(end - 1))
        splits = [SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS]
        if splits and not any(run in self._places for run in runs):
            return splits[-1]
        return self.of_folder(path.parent)


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[a-z]+|\d+", name.lower()))
