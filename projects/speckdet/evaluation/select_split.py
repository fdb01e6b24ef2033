"""Which images a model is scored on."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from speckdet.data.classes import class_key
from speckdet.data.dataset import Dataset, Sample
from speckdet.data.splits.leaks import ground_of
from speckdet.data.splits.train_val import (
    TrainValSplit,
    divide,
    fingerprint,
    image_marks,
    recorded_split,
)
from speckdet.errors import SpeckDetError
from speckdet.model_files.info import ModelInfo
from speckdet.structures.labels import ANY_CLASS, Labels

logger = logging.getLogger(__name__)


def split_to_score(
    dataset: Dataset, name: str | None, info: ModelInfo, record: dict[str, Any] | None = None
) -> tuple[str, list[Sample]]:
    """The split that was asked for, else val, else test, else all there is.

    If the model was trained on this set, and that has no val split, val means what was held out.
    `record` is that of the model's run, if it is known.
    """
    if name in (None, "val") and "val" not in dataset.splits:
        if record and record.get("held_out"):
            with suppress(SpeckDetError):
                train_val = recorded_split(dataset, record)
                if train_val.val and _is_its_data(train_val, info, record):
                    return "val", train_val.val
        for train_val in _divisions(dataset):
            if train_val.val and fingerprint(train_val.train) == info.trained_on:
                return "val", train_val.val
    name = name or next((n for n in ("val", "test", *dataset.splits) if n in dataset.splits), "val")
    samples = dataset.split(name)
    _warn_if_trained_on(dataset, name, samples, info, record or {})
    return name, samples


def _is_its_data(train_val: TrainValSplit, info: ModelInfo, record: dict[str, Any]) -> bool:
    """The labels may have been corrected since, but the images have to be the same."""
    if info.training_images is not None:
        return bool(set(image_marks(train_val.train)) & set(info.training_images))
    return (
        fingerprint(train_val.val) == record["data"]["val"]
        or fingerprint(train_val.train) == record["data"]["train"]
    )


def _divisions(dataset: Dataset) -> Iterator[TrainValSplit]:
    for find_leaks in (False, True):
        with suppress(SpeckDetError):  # Then no model was trained on it as it is.
            yield divide(dataset, find_leaks=find_leaks)


def _warn_if_trained_on(
    dataset: Dataset, name: str, samples: list[Sample], info: ModelInfo, record: dict[str, Any]
) -> None:
    if info.training_images is not None:
        marks = set(info.training_images)
        ground = shapely.from_wkb(record.get("training_ground"))
        if seen := sum(
            mark in marks or (bool(ground) and _lies_on(ground, sample))
            for sample, mark in zip(samples, image_marks(samples))
        ):
            logger.warning(
                "The model was trained on %d of these %d images, or on their ground, so the "
                "scores flatter it. Score it on images that it has not seen.",
                seen,
                len(samples),
            )
    elif "train" in name:
        logger.warning(
            "This is the training split of %s. If the model was trained on any of these images, "
            "the scores flatter it.",
            dataset.root,
        )


def _lies_on(ground: shapely.Geometry, sample: Sample) -> bool:
    own = ground_of([sample])
    return (
        shapely.clip_by_rect(ground, *own.bounds).buffer(0).intersection(own).area > 0.02 * own.area
        if own
        else False
    )


def only_classes(
    samples: Sequence[Sample], classes: Sequence[str], wanted: Sequence[str]
) -> list[Sample]:
    """The other objects become ignored regions, so that a detection on one counts neither way."""
    numbers = {class_key(name): number for number, name in enumerate(classes)}
    if unknown := [name for name in wanted if class_key(name) not in numbers]:
        raise SpeckDetError(
            f"The data has no class {unknown[0]}, only {', '.join(classes)}. Correct --classes."
        )

    def narrowed(truth: Labels) -> Labels:
        kept = np.isin(truth.classes, [numbers[class_key(name)] for name in wanted])
        return truth.with_fields(
            classes=np.where(kept, truth.classes, ANY_CLASS), ignored=truth.ignored | ~kept
        )

    return [replace(sample, truth=narrowed(sample.truth)) for sample in samples]
