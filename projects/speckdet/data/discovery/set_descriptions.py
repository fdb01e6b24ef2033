"""Files that list a set's classes and splits: data.yaml and classes.txt."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

from speckdet.data.discovery.file_index import IMAGE_FOLDERS, FileIndex
from speckdet.data.discovery.split_lists import find_lists, listed_images
from speckdet.data.discovery.split_names import SPLIT_WORDS
from speckdet.data.problems import Problem, Severity
from speckdet.errors import SpeckDetError
from speckdet.files import read_bytes, read_text
from speckdet.imagery.io.sources import is_scene

CLASS_FILES = {"classes.txt", "classes.names", "obj.names", "_darknet.labels"}
MAX_YAML_BYTES = 2**20


def index_folder(folder: Path) -> FileIndex:
    yamls = sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in (".yaml", ".yml"))
    described = [path for path in yamls if path.stem.lower() in ("data", "dataset")] or [
        path for path in yamls if re.search(rb"(?m)^\W*names\s*:", read_bytes(path))
    ]
    if len(described) > 1:
        raise SpeckDetError(
            f"{described[0]} and {described[1]} both describe data. Pass the one to use."
        )
    if described:
        return index_yaml(described[0])
    index = FileIndex(folder)
    index.class_names = _class_file(index)
    for split, path in find_lists(index).items():
        index.listed[split] = listed_images(index, path, split)
    return index


def index_yaml(path: Path) -> FileIndex:
    try:
        # Every scalar stays text, so that a class called "no" or "007" keeps its name.
        settings = yaml.load(read_bytes(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).split())
        raise SpeckDetError(f"{path}: not valid YAML ({reason}). Correct it.") from error
    if not isinstance(settings, dict):
        raise SpeckDetError(f"{path}: it should have the keys train, val and names. Add them.")
    settings = {str(key).lower(): value for key, value in settings.items()}

    entries = []
    missing = []
    for word, split in SPLIT_WORDS.items():
        value = settings.get(word, [])
        for entry in value if isinstance(value, list) else [value]:
            if entry not in ("", "null", "~"):
                found = _locate(path.parent, str(settings.get("path", "")), str(entry))
                if found:
                    entries.append((split, found))
                else:
                    missing.append((split, entry))

    index = FileIndex(_root(path.parent, [found for _, found in entries]))
    index.class_names = _yaml_names(path, settings.get("names")) or _class_file(index)
    under = defaultdict(list)
    for image in index.images:
        for folder in image.parents:
            under[folder].append(image)
    for split, found in entries:
        if found.is_dir():
            images = under[found]
        else:
            images = [found] if is_scene(found) else listed_images(index, found, split)
        index.listed.setdefault(split, []).extend(images)
    if "val" in index.listed and index.listed["val"] == index.listed.get("train"):
        del index.listed["val"]  # One folder named for both is no validation split.
    for split, entry in missing:
        # Roboflow names a test folder whether or not it made one.
        severity: Severity = "warning" if split == "test" else "error"
        message = f"{entry} is not there. Correct the entry, or remove it."
        index.problems.append(Problem(severity, "missing-split", path, message, split, split))
    index.keypoints = "kpt_shape" in settings
    return index


def _locate(folder: Path, base: str, entry: str) -> Path | None:
    """`path` is often left over from another machine, and Roboflow starts entries with `../`."""
    base = base.replace("\\", "/")
    entry = entry.replace("\\", "/")
    tail = Path(*[part for part in Path(entry).parts if part not in ("..", "/")])
    candidates = [folder / tail, folder / base / entry, folder / entry]
    if base and (folder / base).is_dir():
        candidates.insert(0, folder / base / entry)
    if re.match(r"/|[A-Za-z]:", entry):  # A path on another machine may end in ours.
        ends = [Path(*tail.parts[start:]) for start in range(1, len(tail.parts))]
        candidates += [
            folder / end
            for end in ends
            if len(end.parts) > 1 or not SPLIT_WORDS.keys() & set(tail.parts[:-1])
        ]
    return next((Path(os.path.normpath(p)) for p in candidates if p.exists()), None)


def _root(folder: Path, entries: list[Path]) -> Path:
    """The folder that holds the listed images and their labels."""
    homes = []
    for entry in entries:
        above = [p.parent for p in (entry, *entry.parents) if p.name.lower() in IMAGE_FOLDERS]
        homes.append(above[0] if above else entry if entry.is_dir() else entry.parent)
    if all(home.is_relative_to(folder) for home in homes):
        return folder
    return Path(os.path.commonpath(homes))


def _yaml_names(path: Path, names: Any) -> list[str]:
    if isinstance(names, dict) and set(names) == {str(n) for n in range(len(names))}:
        names = [names[str(n)] for n in range(len(names))]
    if not names:
        return []
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise SpeckDetError(
            f"{path}: `names` should be a list, or numbered from 0 without gaps. Correct it."
        )
    return [name.strip() for name in names]


def _class_file(index: FileIndex) -> list[str]:
    lists = {
        tuple(filter(None, map(str.strip, read_text(path).splitlines()))): path
        for path in index.files
        if path.name.lower() in CLASS_FILES
    }
    if len(lists) > 1:
        first, second, *_ = lists.values()
        raise SpeckDetError(
            f"{first} and {second} list different classes, so the numbers in the labels are "
            "ambiguous. Renumber the labels to one list."
        )
    return list(next(iter(lists), ()))
