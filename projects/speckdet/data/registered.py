"""A data set made of sets in Detectron2's catalog."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from detectron2.data import DatasetCatalog, MetadataCatalog

from speckdet.data.catalog import Listing, annotation_of
from speckdet.data.checks.samples import check
from speckdet.data.dataset import Dataset
from speckdet.data.formats.label_file import ImageEntry, LabelFile
from speckdet.data.options import LabelOptions
from speckdet.data.pairing.record import Record
from speckdet.data.problems import Problems
from speckdet.errors import SpeckDetError, did_you_mean
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.scene import Scene
from speckdet.words import counted


class Listed(NamedTuple):
    file: LabelFile  # with the classes; its path is for messages
    images: Listing
    is_benchmark: bool = False


class _Scenes:
    def __init__(self, images: Listing):
        self._scenes = {path_of(image): image.get("scene") for image in images}
        self.root = Path(os.path.commonpath([path.parent for path in self._scenes]))

    def scene(self, image: Path) -> Scene:
        self._scenes[image] = scene = self._scenes[image] or open_scene(image)
        return scene


def is_registered(source: Any) -> bool:
    """A list can only be of registered names. A file or folder of a name comes first."""
    return isinstance(source, list) or (source in DatasetCatalog and not Path(source).exists())


def listed(names: str | Sequence[str]) -> list[Listed]:
    sets = []
    for name in [names] if isinstance(names, str) else names:
        if name not in DatasetCatalog:
            raise SpeckDetError(
                f"No set is registered as {name}.{did_you_mean(name, DatasetCatalog.list())} "
                "Register it in the config's file."
            )
        if not (images := DatasetCatalog.get(name)):
            raise SpeckDetError(f"The registered set {name} has no images. Check its labels.")
        metadata = MetadataCatalog.get(name)
        file = LabelFile(Path(metadata.get("json_file") or name))
        file.class_names = list(metadata.get("thing_classes") or ())
        file.numbered_classes = not file.class_names
        ids = metadata.get("thing_dataset_id_to_contiguous_id") or {}
        file.category_ids = [(id_, file.class_names[k]) for id_, k in ids.items()]
        sets.append(Listed(file, images, metadata.get("is_benchmark", False)))
    return sets


def open_listed(splits: Mapping[str, Sequence[Listed]], options: LabelOptions) -> Dataset:
    """Checked as any other set is. Classes are matched by name."""
    sets = [member for members in splits.values() for member in members]
    records = {
        split: [_record(image, member.file) for member in members for image in member.images]
        for split, members in splits.items()
    }
    scenes = _Scenes([image for member in sets for image in member.images])
    files = [member.file for member in sets]
    dataset = check(records, files, scenes, "registered", Problems(), options)
    return replace(dataset, is_benchmark=all(member.is_benchmark for member in sets))


def path_of(image: dict[str, Any]) -> Path:
    return Path(os.path.normpath(Path(image["file_name"]).absolute()))


def _record(image: dict[str, Any], file: LabelFile) -> Record:
    size = (image["width"], image["height"]) if "width" in image else None
    entry = ImageEntry(id=image.get("image_id"), size=size)
    for number, row in enumerate(image.get("annotations", ()), start=1):
        where = f"{path_of(image).name}, annotation {number}"
        category = int(row["category_id"])
        if not (file.numbered_classes or 0 <= category < len(file.class_names)):
            raise SpeckDetError(
                f"{file.path}, {where}: its category_id is {category}, but thing_classes has "
                f"{counted(len(file.class_names), 'name')}. Count them from 0."
            )
        name = str(category) if file.numbered_classes else file.class_names[category]
        entry.annotations.append(annotation_of(row, name, where))
    return Record(path_of(image), file, entry, area=image.get("region"))
