"""Our data sets in Detectron2's catalog."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from speckdet.data.checks.samples import SPLIT_ORDER
from speckdet.data.coco_copy import coco_rows
from speckdet.data.dataset import Dataset, Sample
from speckdet.data.formats.label_file import Annotation
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.data.problems import Problems, log_problems
from speckdet.data.splits.train_val import divide
from speckdet.errors import SpeckDetError
from speckdet.structures.kinds import Kind
from speckdet.structures.labels import ANY_CLASS, Labels
from speckdet.structures.shapes import Shapes
from speckdet.words import counted

logger = logging.getLogger(__name__)
Listing = list[dict[str, Any]]


def register(
    name: str,
    source: str | Path,
    lazily: bool = False,
    *,
    as_published: bool = False,
    format: str | None = None,
    class_field: str | None = None,
    aoi: str | Path | None = None,
    unlabelled: str | None = None,
    shape: Kind | None = None,
) -> list[str]:
    """Register each split of a set as NAME_train, NAME_val and so on. Returns those names.

    Args:
        source: Whatever `--data` takes.
        lazily: Read nothing, and set no metadata, until a split is asked for.
        as_published: Keep the training images that repeat a validation or test image. By default
            they are left out, with a warning. The named benchmarks always keep them.
        format, class_field, aoi, unlabelled, shape: As the flags of those names.
    """
    options = LabelOptions(
        format=format, class_field=class_field, aoi=aoi, unlabelled=unlabelled, shape=shape
    )
    dataset = cache(partial(_open, source, options))
    splits = SPLIT_ORDER if lazily else list(dataset().splits)
    for split in splits:
        full_name = f"{name}_{split}"
        _replace(full_name, partial(_load, full_name, dataset, split, as_published))
        if not lazily:
            _describe(full_name, dataset())
    return [f"{name}_{split}" for split in splits]


def register_samples(name: str, samples: Sequence[Sample], classes: Sequence[str]) -> None:
    """To be scored."""
    _replace(name, partial(listing, samples, len(classes), training=False))
    MetadataCatalog.get(name).set(thing_classes=list(classes), evaluator_type="coco")


def listing(samples: Sequence[Sample], classes: int, training: bool) -> Listing:
    """In Detectron2's form. An image that counts only in part has that part as its "region"."""
    images = []
    for sample in samples:
        scene = sample.scene
        image: dict[str, Any] = {"file_name": str(scene.path), "image_id": sample.image_id}
        image |= {"width": scene.width, "height": scene.height}
        labels = sample.labels if training else sample.truth
        image["annotations"] = list(_annotations(labels, classes))
        if sample.area:
            image["region"] = sample.area
        if not scene.path.is_file():
            image["scene"] = scene
        images.append(image)
    return images


def whole_images(samples: Sequence[Sample]) -> list[Sample]:
    """A loader of whole images would learn what lies outside an image's area as background."""
    whole = [sample for sample in samples if sample.area is None]
    cause = "only a part of each is for training, and this loader reads whole images"
    if not whole:
        raise SpeckDetError(
            f"The images in {samples[0].path.parent} can't be used: {cause}. Train on SpeckDet's "
            "crops, or cut the images to their labelled parts and give the set a val split."
        )
    if len(whole) < len(samples):
        logger.warning("%s left out: %s.", counted(len(samples) - len(whole), "image"), cause)
    return whole


def _replace(name: str, load: Callable[[], Listing]) -> None:
    for catalog in (DatasetCatalog, MetadataCatalog):
        if name in catalog:
            catalog.remove(name)
    DatasetCatalog.register(name, load)


def _describe(name: str, dataset: Dataset) -> None:
    MetadataCatalog.get(name).set(
        thing_classes=dataset.classes, evaluator_type="coco", is_benchmark=dataset.is_benchmark
    )


def _open(source: str | Path, options: LabelOptions) -> Dataset:
    dataset = open_dataset(source, options)
    log_problems([problem for problem in dataset.problems if problem.severity != "error"])
    return dataset


def _load(name: str, opened: Callable[[], Dataset], split: str, as_published: bool) -> Listing:
    dataset = opened()
    _describe(name, dataset)
    if "train" not in split:
        return listing(dataset.split(split), len(dataset.classes), training=False)
    dataset = replace(dataset, problems=Problems(dataset.problems))  # Each split has its leaks.
    train_val = divide(dataset, split, None, as_published=as_published)
    log_problems([problem for problem in dataset.problems if problem.kind == "leak"])
    if train_val.left_out:
        logger.warning(
            "%s: %d of %d images left out, as repeats of validation or test images. "
            "register(..., as_published=True) keeps them, as --as-published does.",
            name,
            len(train_val.left_out),
            len(train_val.left_out) + len(train_val.train),
        )
    return listing(whole_images(train_val.train), len(dataset.classes), training=True)


def _annotations(labels: Labels, classes: int) -> Iterator[dict[str, Any]]:
    if labels.kind != "oriented":
        yield from (row | {"bbox_mode": BoxMode.XYWH_ABS} for row in coco_rows(labels, classes))
        return
    repeats = np.where(labels.classes == ANY_CLASS, classes, 1)
    for row, box in zip(coco_rows(labels, classes), labels.rotated.repeat(repeats, 0).tolist()):
        yield row | {"bbox": box, "bbox_mode": BoxMode.XYWHA_ABS}


def annotation_of(row: dict[str, Any], name: str, where: str = "") -> Annotation:
    """The way back, from one of an image's "annotations"."""
    ignored = bool(row.get("iscrowd"))
    area = row.get("area", math.nan)
    if row["bbox_mode"] == BoxMode.XYWHA_ABS:
        corners = Shapes([row["bbox"]]).corners.ravel().tolist()
        return Annotation(corners, name, ignored, where, oriented=True)
    box = np.array([row["bbox"]], float)
    x0, y0, x1, y1 = outline = BoxMode.convert(box, row["bbox_mode"], BoxMode.XYXY_ABS)[0].tolist()
    if row["bbox_mode"] == BoxMode.XYWH_ABS:
        area = row.get("area", row["bbox"][2] * row["bbox"][3])
    is_point = (x0, y0) == (x1, y1) and row.get("keypoints")
    return Annotation(outline[:2] if is_point else outline, name, ignored, where, area)
