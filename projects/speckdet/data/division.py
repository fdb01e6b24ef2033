"""What to train on, what to validate on, and what to score."""

import hashlib
import logging
from collections.abc import Sequence
from typing import NamedTuple

from speckdet.data.dataset import Dataset, Sample
from speckdet.errors import SpeckDetError

logger = logging.getLogger(__name__)
HOLD_OUT_SHARE = 0.15
HOLD_OUT_SEED = 0


class Division(NamedTuple):
    train: list[Sample]
    val: list[Sample]
    held_out: bool  # whether `val` was taken out of the training split


def divide(dataset: Dataset, train_split: str = "train", val_split: str | None = "val") -> Division:
    """No training image has the pixels of a validation or test image."""
    if train_split == "train" and "train" not in dataset.splits and "trainval" in dataset.splits:
        train_split = "trainval"
    train = dataset.split(train_split)
    broken = any(p.severity == "error" and p.split == val_split for p in dataset.problems)
    held_out = val_split == "val" and not dataset.splits.get("val") and not broken
    val = dataset.split(val_split) if val_split and not held_out else []

    # Whoever names a split for both jobs is checking that the model can fit it.
    unseen = [] if val_split == train_split else val
    others = [name for name in ("val", "test") if name not in train_split]
    unseen = unseen + [sample for name in others for sample in dataset.splits.get(name, [])]
    digests = {sample.digest for sample in unseen}
    train = [sample for sample in train if sample.digest not in digests]
    if not any(len(sample.labels.objects) for sample in train):
        raise SpeckDetError(
            f"{dataset.root}: the {train_split} split has no objects of its own to learn from. "
            "`speckdet check` shows what was read."
        )
    return _hold_out(train) if held_out else Division(train, val, False)


def _hold_out(samples: list[Sample]) -> Division:
    """Whole images, in a seeded order of their pixels' digests: names and formats play no part.

    Images with and without objects are drawn apart, so that both sides get some objects.
    """
    chosen = set()
    occupied = {sample.digest for sample in samples if len(sample.labels.objects)}
    empty = {sample.digest for sample in samples} - occupied
    for digests, least in ((occupied, 1), (empty, 0)) if len(occupied) > 1 else ():
        order = sorted(
            digests, key=lambda d: hashlib.sha256(f"{HOLD_OUT_SEED}{d}".encode()).digest()
        )
        chosen.update(order[: max(least, round(HOLD_OUT_SHARE * len(order)))])
    train = [sample for sample in samples if sample.digest not in chosen]
    val = [sample for sample in samples if sample.digest in chosen]
    return Division(train, val, bool(val))


def fingerprint(samples: Sequence[Sample]) -> str:
    """Identifies a split's pixels and boxes, wherever its files lie."""
    digest = hashlib.sha256()
    for sample in samples:
        labels = sample.labels
        digest.update(sample.digest.encode())
        for array in (labels.boxes, labels.classes, labels.ignored):
            digest.update(array.tobytes())
    return digest.hexdigest()


def split_to_score(dataset: Dataset, name: str | None, trained_on: str) -> tuple[str, list[Sample]]:
    """The split that was asked for, else val, else test, else all there is.

    `trained_on` is the fingerprint of the model's training images. If they came from this set, and
    it has no val split, val means the images that were held out from them.
    """
    if (
        name in (None, "val")
        and "val" not in dataset.splits
        and {"train", "trainval"} & set(dataset.splits)
    ):
        try:
            division = divide(dataset)
        except SpeckDetError:  # Then no model was trained on it as it is.
            pass
        else:
            if division.val and fingerprint(division.train) == trained_on:
                return "val", division.val
    if name is None:
        name = next((n for n in ("val", "test", *dataset.splits) if n in dataset.splits), "val")
        if "train" in name:
            logger.warning(
                "%s has no val or test split, so all of it is scored. If the model was trained on "
                "any of these images, the scores flatter it.",
                dataset.root,
            )
    return name, dataset.split(name)
