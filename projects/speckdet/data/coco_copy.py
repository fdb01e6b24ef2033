"""Any data set that we read, written as COCO."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from speckdet.data.dataset import Dataset, Sample
from speckdet.data.ignored_regions import cover
from speckdet.errors import SpeckDetError
from speckdet.files import write_json
from speckdet.imagery.geo.footprints import outline
from speckdet.imagery.io.writing import side_files, write_geotiff
from speckdet.own_files import OUTPUT_MARKER, OwnFiles, Writer, make_output_folder
from speckdet.structures.coco import coco_shapes
from speckdet.structures.labels import ANY_CLASS, Labels


def write_as_coco(dataset: Dataset, folder: Path) -> None:
    """`annotations/SPLIT.json`, and a copy of each image under `images/`, where it lay."""
    if (
        folder.resolve().is_relative_to(dataset.root.resolve())
        and any(folder.glob("*"))
        and not (folder / OUTPUT_MARKER).exists()
    ):
        raise SpeckDetError(
            f"{folder} holds the set's own files. Choose a new folder for the copy."
        )
    writers: dict[str, Writer] = {}
    for split in dataset.splits:
        images = []
        annotations = list[dict[str, Any]]()
        for number, sample in enumerate(dataset.split(split), start=1):
            name = _add_image(sample, dataset.image_root, writers)
            size = {"width": sample.scene.width, "height": sample.scene.height}
            images.append({"id": number, "file_name": name, **size})
            for row in _annotations(sample, len(dataset.classes)):
                annotations.append({"id": len(annotations) + 1, "image_id": number, **row})
        categories = [{"id": k, "name": name} for k, name in enumerate(dataset.classes, start=1)]
        document = {"images": images, "annotations": annotations, "categories": categories}
        writers[f"annotations/{split}.json"] = partial(write_json, value=document)
    files = OwnFiles(folder, are_labels=True)
    files.claim(writers)
    make_output_folder(folder)
    files.write(writers)
    files.remove_all_but(writers)  # An earlier set's splits would mix with this one's.


def _add_image(sample: Sample, root: Path, writers: dict[str, Writer]) -> str:
    path = sample.path
    inside = sample.path.relative_to(root)
    inside = inside.relative_to("images") if inside.parts[0] == "images" else inside
    if path.is_file() and path.suffix.lower() != ".zip":
        for file in (path, *side_files(path)):
            writers[f"images/{inside.with_name(file.name).as_posix()}"] = partial(
                shutil.copyfile, file
            )
    else:  # A product's bands become one file.
        inside = inside.with_suffix(".tif")
        writers[f"images/{inside.as_posix()}"] = partial(write_geotiff, scene=sample.scene)
    return inside.as_posix()


def _annotations(sample: Sample, classes: int) -> Iterator[dict[str, Any]]:
    """COCO knows no area of interest, so what lies outside one becomes crowd regions."""
    labels = sample.truth[(sample.truth.sides >= 0).all(axis=1)]
    scene = sample.scene
    if sample.area is not None:
        outside = cover(outline(scene).difference(sample.area), scene.width, scene.height)
        regions = Labels(np.round(outside, 2), ANY_CLASS, ignored=True).as_kind(labels.kind)
        labels = Labels.join([labels, regions])
    for row in coco_rows(labels, classes):
        yield row | {"category_id": row["category_id"] + 1}


def coco_rows(labels: Labels, classes: int) -> Iterator[dict[str, Any]]:
    """With classes counted from 0. A region that is ignored for any class stands once for each."""
    columns = labels.classes, labels.stated_areas, labels.ignored
    for shape, category, area, ignored in zip(coco_shapes(labels), *(c.tolist() for c in columns)):
        for each in range(classes) if category == ANY_CLASS else [category]:
            yield {"category_id": each, **shape, "area": area, "iscrowd": int(ignored)}
