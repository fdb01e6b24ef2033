"""Which images, and which ground of them, a model is scored on."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from speckdet.data.dataset import Dataset, Sample, area_of
from speckdet.data.problems import Problems
from speckdet.data.splits.leaks import SLIVER, gap_for, ground_in, without_leaks
from speckdet.data.splits.train_val import (
    TrainValSplit,
    divide,
    fingerprint,
    image_marks,
    recorded_split,
)
from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.footprints import outline
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.run_record import Inherited
from speckdet.words import counted

logger = logging.getLogger(__name__)
_FLATTERY = "These scores flatter the model, since it was trained on some of this ground."


class ScoredSplit(NamedTuple):
    name: str
    samples: list[Sample]
    #: What has to stand beside the scores, if the model was trained on some of these.
    flattery: str | None = None


def split_to_score(
    dataset: Dataset,
    name: str | None,
    info: ModelInfo,
    record: dict[str, Any] | None = None,
    as_published: bool = False,
) -> ScoredSplit:
    """The split that was asked for, else val, else test, else all there is; without what the
    model was trained on, unless that is all of it or it is taken `as_published`.

    If the model was trained on this set, and that has no val split, val means the rest of the
    training split. `record` is that of the model's run, if it is known.
    """
    seen = _SeenGround(dataset, info, record or {})
    lacks_val = name in (None, "val") and "val" not in dataset.splits
    if lacks_val and not as_published and (rest := _rest_of_training(dataset, info, record, seen)):
        if "test" in dataset.splits:
            logger.info("These are held-out training images. --split test scores the test images.")
        return ScoredSplit("val", rest)

    asked_for_training = name in ("train", "trainval")
    name = name or next((n for n in ("val", "test", *dataset.splits) if n in dataset.splits), "val")
    samples = dataset.split(name)
    if info.training_images is None and "train" in name:
        logger.warning(
            "This is the training split of %s. If the model was trained on any of these images, "
            "the scores flatter it.",
            dataset.root,
        )
    trained = seen.trained_in(samples)
    count = sum(not area.is_empty for area in trained)
    if not count:
        return ScoredSplit(name, samples)
    gap = gap_for(samples)
    unseen = [_without(sample, area, gap) for sample, area in zip(samples, trained)]
    kept = [sample for sample in unseen if sample]
    if as_published or asked_for_training or not _has_objects(kept):
        logger.warning(
            "The model was trained on the pixels or the ground of %d of %s here, so the scores "
            "flatter it. Score it on images that it has not seen.",
            count,
            counted(len(samples), "image"),
        )
        return ScoredSplit(name, samples, _FLATTERY)
    _log_left_out(samples, kept)
    return ScoredSplit(name, kept)


class _SeenGround:
    """What a model knows of a set's images, in their pixels. Its file has a digest of each training
    image, and its run's record has the parts of them, and their ground. Both include what the
    models that it was fine-tuned from were trained on.
    """

    def __init__(self, dataset: Dataset, info: ModelInfo, record: dict[str, Any]):
        self._dataset = dataset
        self._marks = set(info.training_images or ())
        self._training_areas = record.get("training_areas", {})
        self._held_out = record.get("held_out") or {}
        self._ground = shapely.from_wkb(record.get("training_ground"))
        inherited = Inherited.of(record)
        self._last_run_marks = self._marks - set(inherited.images)
        self._inherited_ground = shapely.from_wkb(inherited.ground)

    def name_of(self, sample: Sample) -> str:
        return sample.path.relative_to(self._dataset.image_root).as_posix()

    def has_pixels_of(self, sample: Sample) -> bool:
        return image_marks([sample])[0] in self._marks

    def trained_in(self, samples: Sequence[Sample]) -> list[shapely.Geometry]:
        """For each, empty if the model learned nothing of it."""
        areas = self._last_trained_in(samples)
        if not self._inherited_ground:
            return areas
        return [area.union(self.inherited_in(sample)) for sample, area in zip(samples, areas)]

    def inherited_in(self, sample: Sample) -> shapely.Geometry:
        """What only the models before the last run were trained on."""
        return ground_in(sample, self._inherited_ground)

    def _last_trained_in(self, samples: Sequence[Sample]) -> list[shapely.Geometry]:
        """As in training, the same ground with other objects on it is no leak. It takes all the
        run's training images to tell, so without them the ground decides.
        """
        areas = [self._area_in(sample) for sample in samples]
        revisits = [s for s, area in zip(samples, areas) if area and not self.has_pixels_of(s)]
        if not (revisits and self._training and self._has_all_training_images()):
            return areas
        unseen = {sample.path for sample in revisits} - self.leaks_among(revisits)
        return [shapely.Polygon() if s.path in unseen else area for s, area in zip(samples, areas)]

    def leaks_among(self, samples: Sequence[Sample]) -> set[Path]:
        """Those that show the objects of a training image of this set."""
        if not samples:
            return set()
        untouched = set(map(id, without_leaks(samples, self._training, Problems())))
        return {sample.path for sample in samples if id(sample) not in untouched}

    def held_out_in(self, sample: Sample) -> shapely.Geometry | None:
        """The blocks that the run validated on, if it trained on the rest of the image."""
        return shapely.from_wkb(self._held_out.get("areas", {}).get(self.name_of(sample)))

    @cached_property
    def _training(self) -> list[Sample]:
        training = []
        for sample in filter(self.has_pixels_of, chain(*self._dataset.splits.values())):
            area = self._training_areas.get(self.name_of(sample))
            training.append(sample.within(shapely.from_wkb(area)) if area else sample)
        return training

    def _has_all_training_images(self) -> bool:
        return self._last_run_marks <= set(image_marks(self._training))

    def _area_in(self, sample: Sample) -> shapely.Geometry:
        if not self.has_pixels_of(sample):
            return ground_in(sample, self._ground)
        area = ground_in(sample, self._ground)
        if image_marks([sample])[0] not in self._last_run_marks:
            area = area.union(self.inherited_in(sample))
        elif recorded := self._training_areas.get(self.name_of(sample)):
            area = shapely.from_wkb(recorded)
        return area or outline(sample.scene)


def _rest_of_training(
    dataset: Dataset, info: ModelInfo, record: dict[str, Any] | None, seen: _SeenGround
) -> list[Sample]:
    """What was held out of the training split, and what has been labelled since. Empty if the
    model was not trained on this set.
    """
    split = "train" if "train" in dataset.splits else "trainval"
    has_digests = info.training_images is not None
    if has_digests and not any(map(seen.has_pixels_of, dataset.splits.get(split, ()))):
        return []
    if record is None or not has_digests:
        return _held_out_again(dataset, info, record)
    samples = dataset.split(split)
    gap = gap_for(samples)
    left_out = set(record.get("left_out", ()))
    held_out = set((record.get("held_out") or {}).get("images", ()))
    listed = left_out | held_out
    added = [s for s in samples if seen.name_of(s) not in listed and not seen.has_pixels_of(s)]
    # A map loses only the ground that leaks, and a plain image has none to cut.
    copies = seen.leaks_among([sample for sample in added if not sample.scene.ground])
    rest = []
    for sample, trained in zip(samples, seen.trained_in(samples)):
        name = seen.name_of(sample)
        blocks = seen.held_out_in(sample)
        unseen = None
        if name in held_out and not blocks and not seen.has_pixels_of(sample):
            unseen = sample
        elif name not in left_out and sample.path not in copies:
            unseen = _without(sample, trained, gap, blocks)
        # What the last run held out, an earlier one may have been trained on.
        if unseen and (unseen := _without(unseen, seen.inherited_in(unseen), gap=0)):
            rest.append(unseen)
    if not _has_objects(rest):
        return []
    _log_left_out(samples, rest)
    return rest


def _held_out_again(
    dataset: Dataset, info: ModelInfo, record: dict[str, Any] | None
) -> list[Sample]:
    """A model without a record, or without digests, knows only its training data as a whole."""
    for train_val in _divisions(dataset, record):
        is_its_val = record and fingerprint(train_val.val) == record["data"]["val"]
        if train_val.val and (is_its_val or fingerprint(train_val.train) == info.trained_on):
            _log_left_out(train_val.train + train_val.val, train_val.val)
            return train_val.val
    return []


def _divisions(dataset: Dataset, record: dict[str, Any] | None) -> Iterator[TrainValSplit]:
    """Where one fails, no model was trained on the set in that way."""
    if record and record.get("held_out"):
        with suppress(SpeckDetError):
            yield recorded_split(dataset, record)
    for find_leaks in (False, True):
        with suppress(SpeckDetError):
            yield divide(dataset, find_leaks=find_leaks)


def _without(
    sample: Sample, trained: shapely.Geometry, gap: float, held_out: shapely.Geometry | None = None
) -> Sample | None:
    """Its `held_out` blocks, and its ground that is `gap` px clear of all that the run had: an
    object nearer than that was partly seen. None if nothing is left.
    """
    if trained.is_empty:
        return sample
    used = trained.union(held_out) if held_out else trained
    rest = area_of(sample).difference(used.buffer(gap, join_style="mitre"))
    if rest.buffer(-SLIVER).is_empty:
        rest = shapely.Polygon()
    if held_out:
        rest = rest.union(held_out.intersection(area_of(sample)))
    return sample.within(rest) if rest.area else None


def _has_objects(samples: Sequence[Sample]) -> bool:
    return any(len(sample.truth.objects) for sample in samples)


def _log_left_out(samples: Sequence[Sample], kept: Sequence[Sample]) -> None:
    areas = {sample.path: area_of(sample).area for sample in samples}
    in_part = sum(area_of(sample).area < areas[sample.path] for sample in kept)
    logger.info(
        "What the model was trained on is not scored. That leaves out %d of %s, and a part of %s. "
        "--as-published scores every image.",
        len(areas) - len(kept),
        counted(len(areas), "image"),
        counted(in_part, "image"),
    )
