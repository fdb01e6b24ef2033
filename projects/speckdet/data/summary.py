"""What is in a data set, as `speckdet check` reports it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from speckdet.data.dataset import Dataset, Sample
from speckdet.structures.sizes import count_by_size


def summarize(dataset: Dataset) -> dict[str, Any]:
    # trainval repeats train and val.
    repeats = "trainval" if "train" in dataset.splits else None
    distinct = [s for name, held in dataset.splits.items() if name != repeats for s in held]
    return {
        "root": str(dataset.root),
        "format": dataset.format,
        "shape": dataset.shape,
        **_counts(distinct, dataset.classes),
        "splits": {name: _counts(held, dataset.classes) for name, held in dataset.splits.items()},
        "problems": [{**vars(problem), "file": str(problem.file)} for problem in dataset.problems],
    }


def _counts(samples: Sequence[Sample], names: Sequence[str]) -> dict[str, Any]:
    objects = [sample.truth.objects for sample in samples]
    areas = np.concatenate(
        [np.zeros(0), *(own.stated_areas for own in objects if own.kind != "point")]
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
