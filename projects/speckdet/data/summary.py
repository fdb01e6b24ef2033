"""What is in a data set, as `speckdet check` reports it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from speckdet.data.dataset import Dataset, Sample
from speckdet.data.splits.train_val import TrainValSplit
from speckdet.structures.sizes import count_by_size


def summarize(dataset: Dataset, train_val: TrainValSplit | None = None) -> dict[str, Any]:
    """`train_val` is what a run would use, if the set can be trained on."""
    splits = dataset.splits
    repeats = "trainval" if "train" in splits else None  # It repeats train and val.
    distinct = [sample for name in splits if name != repeats for sample in splits[name]]
    return {
        "root": str(dataset.root),
        "format": dataset.format,
        "shape": dataset.shape,
        **_counts(distinct, dataset.classes),
        "splits": {name: _counts(samples, dataset.classes) for name, samples in splits.items()},
        "training": _training(train_val) if train_val else None,
        "problems": [{**vars(problem), "file": str(problem.file)} for problem in dataset.problems],
    }


def _training(train_val: TrainValSplit) -> dict[str, Any]:
    return {
        "images": len(train_val.train),
        "left_out": len(train_val.left_out),
        "held_out": len(train_val.val) if train_val.held_out else 0,
        "as_published": train_val.as_published,
    }


def _counts(samples: Sequence[Sample], names: Sequence[str]) -> dict[str, Any]:
    objects = [sample.truth.objects for sample in samples]
    areas = np.concatenate(
        [np.zeros(0), *(labels.stated_areas for labels in objects if labels.kind != "point")]
    )
    classes = np.concatenate([np.zeros(0, int), *(labels.classes for labels in objects)])
    return {
        "images": len(samples),
        "empty_images": sum(not len(labels) for labels in objects),
        "objects": len(classes),
        "ignored": sum(int(sample.truth.ignored.sum()) for sample in samples),
        "classes": dict(zip(names, np.bincount(classes, minlength=len(names)).tolist())),
        "sizes": count_by_size(areas),
        "median_side": round(float(np.sqrt(np.median(areas))), 1) if len(areas) else None,
    }
