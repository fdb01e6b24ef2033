"""What a run trains on and what it validates on."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import shapely

from speckdet.data.dataset import Dataset, Sample
from speckdet.data.splits.hold_out import SEED, TrainAndVal, hold_out, hold_out_again
from speckdet.data.splits.leaks import ground_of, identical, without_identical, without_leaks
from speckdet.errors import SpeckDetError


class TrainValSplit(NamedTuple):
    train: list[Sample]
    val: list[Sample]
    held_out: bool  # whether `val` was taken out of the training split
    #: The images of the training split that are in neither list, because they would leak.
    left_out: Sequence[Sample] = ()
    #: Whether the splits were taken as they are: the user asked, or the set is a named benchmark.
    as_published: bool = False


class _Splits(NamedTuple):
    train: list[Sample]
    val: list[Sample]
    #: The validation and test images, which must not be trained on.
    scored: list[Sample]
    needs_hold_out: bool


def divide(
    dataset: Dataset,
    train_split: str = "train",
    val_split: str | None = "val",
    find_leaks: bool = True,
    earlier: TrainAndVal | None = None,
    as_published: bool = False,
) -> TrainValSplit:
    """No training image has the pixels of a validation or test image. With `find_leaks`, none
    shows its objects or its ground either. What is left out joins the set's problems. Where some
    must be held out, they are chosen from what the `earlier` run, which is being fine-tuned, did
    not train on.

    With `as_published`, and for a named benchmark, no image is left out or held out.
    """
    splits = _splits(dataset, train_split, val_split)
    as_published = dataset.is_as_published(as_published)
    train = splits.train
    if not as_published:
        train = without_identical(train, splits.scored, dataset.problems)
    if find_leaks and splits.scored and not as_published:
        train = without_leaks(train, splits.scored, dataset.problems)
    if not any(len(sample.labels.objects) for sample in train):
        raise SpeckDetError(
            f"{dataset.root}: the {train_split} split has no objects of its own to learn from. "
            "Label some on images that are in no other split. `speckdet check` lists the images "
            "that are left out, and --as-published keeps them."
        )
    val = splits.val
    held_out = False
    if splits.needs_hold_out and not as_published:
        again = hold_out_again(train, earlier, find_leaks) if earlier else None
        train, val = again or hold_out(train, keep_groups=find_leaks)
        held_out = bool(val)
    left_out = _unused(splits.train, train + val if held_out else train)
    return TrainValSplit(train, val, held_out, left_out, as_published)


def check_training(
    dataset: Dataset, find_leaks: bool, as_published: bool = False
) -> TrainValSplit | None:
    """Add to the set's problems what training would leave out, or stop at."""
    val = dataset.splits.get("val", [])
    test = dataset.splits.get("test", [])
    for a, b in identical(val, test):
        message = (
            f"the same image is in test, as {test[b].path}. Remove one, or the two scores are not "
            "independent."
        )
        dataset.problems.report("repeated-image", val[a].path, message, "", "val", "warning")
    if any(problem.severity == "error" for problem in dataset.problems):
        return None
    if dataset.splits and not {"train", "trainval"} & dataset.splits.keys():
        message = "it has no training split, so it can be scored but not trained on."
        dataset.problems.report("no-training", dataset.root, message, severity="warning")
        return None
    try:
        return divide(dataset, find_leaks=find_leaks, as_published=as_published)
    except SpeckDetError as error:
        dataset.problems.report("no-training", dataset.root, str(error), split="train")
        return None


def _splits(dataset: Dataset, train_split: str, val_split: str | None) -> _Splits:
    if train_split == "train" and "train" not in dataset.splits and "trainval" in dataset.splits:
        train_split = "trainval"
    train = dataset.split(train_split)
    broken = any(p.severity == "error" and p.split == val_split for p in dataset.problems)
    needs_hold_out = val_split == "val" and not dataset.splits.get("val") and not broken
    val = dataset.split(val_split) if val_split and not needs_hold_out else []
    # Whoever names a split for both jobs is checking that the model can fit it.
    scored = list(val) if val_split != train_split else []
    for name in ("val", "test"):
        if name not in train_split and name != val_split:
            scored += dataset.splits.get(name, [])
    return _Splits(train, val, scored, needs_hold_out)


def _unused(samples: Sequence[Sample], used: Sequence[Sample]) -> list[Sample]:
    paths = {sample.path for sample in used}
    return [sample for sample in samples if sample.path not in paths]


def describe_split(
    dataset: Dataset, train_val: TrainValSplit, train_split: str, val_split: str | None
) -> dict[str, Any]:
    """For a run's record: how the division departs from the set's own splits."""

    def areas(samples: Sequence[Sample]) -> dict[str, str]:
        return {_name(dataset, s): s.area.wkb_hex for s in samples if s.area is not None}

    listed = _splits(dataset, train_split, val_split).train
    used = train_val.train + train_val.val if train_val.held_out else train_val.train
    held_out = {
        "seed": SEED,
        "images": [_name(dataset, s) for s in train_val.val],
        "areas": areas(train_val.val),
    }
    return {
        "as_published": train_val.as_published,
        "held_out": held_out if train_val.held_out else None,
        "left_out": [_name(dataset, sample) for sample in _unused(listed, used)],
        "training_areas": areas(train_val.train),
        "training_ground": ground_of(train_val.train).wkb_hex,
    }


def recorded_split(dataset: Dataset, record: dict[str, Any]) -> TrainValSplit:
    """As a run's record has it, whatever `divide` would choose today."""
    data = record["config"]["data"]
    splits = _splits(dataset, data["train_split"], data["val_split"])
    as_published = bool(record.get("as_published"))
    usable = splits.train
    if not as_published:
        usable = without_identical(usable, splits.scored, dataset.problems)
    held_out = record.get("held_out") or {}
    training_areas = record.get("training_areas", {})
    val_names = set(held_out.get("images", ()))

    def recorded(sample: Sample, areas: dict[str, str]) -> Sample:
        area = areas.get(_name(dataset, sample))
        return sample.within(shapely.from_wkb(area)) if area else sample

    not_trained = (val_names - training_areas.keys()) | set(record.get("left_out", ()))
    train = [recorded(s, training_areas) for s in usable if _name(dataset, s) not in not_trained]
    # Fine-tuning puts the images that are also validated on last.
    as_tuned = sorted(train, key=lambda sample: _name(dataset, sample) in val_names)
    if fingerprint(as_tuned) == record.get("data", {}).get("train"):
        train = as_tuned
    val = splits.val
    if val_names:
        val_areas = held_out.get("areas", {})
        val = [recorded(s, val_areas) for s in usable if _name(dataset, s) in val_names]
    left_out = _unused(splits.train, train + val if val_names else train)
    return TrainValSplit(train, val, bool(val_names), left_out, as_published)


def _name(dataset: Dataset, sample: Sample) -> str:
    return sample.path.relative_to(dataset.image_root).as_posix()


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
