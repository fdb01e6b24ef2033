"""What a run trains on and what it validates on."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import shapely

from speckdet.data.dataset import Dataset, Sample
from speckdet.data.splits.hold_out import SEED, hold_out, hold_out_again
from speckdet.data.splits.leaks import ground_of, without_leaks
from speckdet.errors import SpeckDetError


class TrainValSplit(NamedTuple):
    train: list[Sample]
    val: list[Sample]
    held_out: bool  # whether `val` was taken out of the training split


def divide(
    dataset: Dataset,
    train_split: str = "train",
    val_split: str | None = "val",
    find_leaks: bool = True,
    held_before: Sequence[Sample] = (),
) -> TrainValSplit:
    """No training image has the pixels of a validation or test image. With `find_leaks`, none is
    a near copy of one or shows its ground either. What is left out joins the set's problems.
    Where some must be held out, `held_before` are the first choice.
    """
    train, val, unseen, to_hold_out = _splits(dataset, train_split, val_split)
    find_leaks = find_leaks and not dataset.is_benchmark
    if find_leaks and unseen:
        train = without_leaks(train, unseen, dataset.problems)
    if not any(len(sample.labels.objects) for sample in train):
        raise SpeckDetError(
            f"{dataset.root}: the {train_split} split has no objects of its own to learn from. "
            "Label some on images that are in no other split. `speckdet check` lists those that "
            "are left out as near copies, and data.find_leaks=False keeps them."
        )
    if not to_hold_out:
        return TrainValSplit(train, val, False)
    again = hold_out_again(train, list(held_before), find_leaks) if held_before else None
    train, val = again or hold_out(train, keep_groups=find_leaks)
    return TrainValSplit(train, val, bool(val))


def check_training(dataset: Dataset, find_leaks: bool) -> None:
    """Add to the set's problems what training would leave out, or stop at."""
    if any(problem.severity == "error" for problem in dataset.problems):
        return
    if dataset.splits and not {"train", "trainval"} & dataset.splits.keys():
        message = "it has no training split, so it can be scored but not trained on."
        dataset.problems.report("no-training", dataset.root, message, severity="warning")
        return
    try:
        divide(dataset, find_leaks=find_leaks)
    except SpeckDetError as error:
        dataset.problems.report("no-training", dataset.root, str(error), split="train")


def _splits(
    dataset: Dataset, train_split: str, val_split: str | None
) -> tuple[list[Sample], list[Sample], list[Sample], bool]:
    """To train on, to validate on, never to train on, and whether some must be held out."""
    if train_split == "train" and "train" not in dataset.splits and "trainval" in dataset.splits:
        train_split = "trainval"
    train = dataset.split(train_split)
    broken = any(p.severity == "error" and p.split == val_split for p in dataset.problems)
    to_hold_out = val_split == "val" and not dataset.splits.get("val") and not broken
    val = dataset.split(val_split) if val_split and not to_hold_out else []
    # Whoever names a split for both jobs is checking that the model can fit it.
    others = [name for name in ("val", "test") if name not in train_split and name != val_split]
    unseen = [
        *(val if val_split != train_split else []),
        *(s for n in others for s in dataset.splits.get(n, [])),
    ]
    digests = {sample.digest for sample in unseen}
    return [s for s in train if s.digest not in digests], val, unseen, to_hold_out


def describe_split(
    dataset: Dataset, train_val: TrainValSplit, train_split: str, val_split: str | None
) -> dict[str, Any]:
    """For a run's record: how the division departs from the set's own splits."""

    def areas(samples: Sequence[Sample]) -> dict[str, str]:
        return {_name(dataset, s): s.area.wkb_hex for s in samples if s.area is not None}

    used = {sample.path for sample in (*train_val.train, *train_val.val)}
    whole = _splits(dataset, train_split, val_split)[0]
    held_out = {
        "seed": SEED,
        "images": [_name(dataset, s) for s in train_val.val],
        "areas": areas(train_val.val),
    }
    return {
        "held_out": held_out if train_val.held_out else None,
        "left_out": [_name(dataset, sample) for sample in whole if sample.path not in used],
        "training_areas": areas(train_val.train),
        "training_ground": ground_of(train_val.train).wkb_hex,
    }


def recorded_split(dataset: Dataset, record: dict[str, Any]) -> TrainValSplit:
    """As a run's record has it, whatever `divide` would choose today."""
    splits = record["config"]["data"]
    whole, val, _, _ = _splits(dataset, splits["train_split"], splits["val_split"])
    held_out = record.get("held_out") or {}
    training_areas = record.get("training_areas", {})
    held = set(held_out.get("images", ()))
    left_out = set(record.get("left_out", ()))

    def part(sample: Sample, areas: dict[str, str]) -> Sample:
        area = areas.get(_name(dataset, sample))
        return sample.within(shapely.from_wkb(area)) if area else sample

    not_trained = (held - training_areas.keys()) | left_out
    train = [part(s, training_areas) for s in whole if _name(dataset, s) not in not_trained]
    if held:
        val = [part(s, held_out.get("areas", {})) for s in whole if _name(dataset, s) in held]
    return TrainValSplit(train, val, bool(held))


def _name(dataset: Dataset, sample: Sample) -> str:
    return sample.path.relative_to(dataset.root).as_posix()


def fingerprint(samples: Sequence[Sample]) -> str:
    """Identifies a split's pixels and labels, wherever its files lie."""
    digest = hashlib.sha256()
    for sample in samples:
        labels = sample.labels
        digest.update(sample.digest.encode())
        for array in (labels.geometry, labels.classes, labels.ignored):
            digest.update(array.tobytes())
    return digest.hexdigest()


def image_marks(samples: Sequence[Sample]) -> list[str]:
    """Short digests, by which a model knows the images that it was trained on."""
    return [sample.digest[:12] for sample in samples]
