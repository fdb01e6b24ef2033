"""A data set narrowed to some of its classes, for `--classes`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from speckdet.data.classes import class_key
from speckdet.data.dataset import Dataset
from speckdet.errors import SpeckDetError
from speckdet.structures.labels import ANY_CLASS, Labels


def keep_classes(dataset: Dataset, names: Sequence[str], ignore_others: bool = True) -> Dataset:
    """The set with only the named classes, in the set's own order.

    Objects of the other classes become ignored regions: they are learned neither as objects nor
    as background, and a detection on one counts neither way. Without `ignore_others`, they become
    background.
    """
    numbers = {class_key(name): number for number, name in enumerate(dataset.classes)}
    if unknown := [name for name in names if class_key(name) not in numbers]:
        raise SpeckDetError(
            f"The data has no class {unknown[0]}, only {', '.join(dataset.classes)}. "
            "Correct --classes."
        )
    kept = sorted({numbers[class_key(name)] for name in names})

    def narrowed(labels: Labels) -> Labels:
        if not ignore_others:
            labels = labels[np.isin(labels.classes, [*kept, ANY_CLASS])]
        is_kept = np.isin(labels.classes, kept)
        return labels.with_fields(
            classes=np.where(is_kept, np.searchsorted(kept, labels.classes), ANY_CLASS),
            ignored=labels.ignored | ~is_kept,
        )

    return replace(
        dataset,
        classes=[dataset.classes[number] for number in kept],
        splits={
            split: [replace(s, labels=narrowed(s.labels), truth=narrowed(s.truth)) for s in samples]
            for split, samples in dataset.splits.items()
        },
        category_ids={
            split: [ids[number] for number in kept] for split, ids in dataset.category_ids.items()
        },
    )
