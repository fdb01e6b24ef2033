"""Step 1 of training: the images that a config names, split into training and validation."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from speckdet.config.building import resolved
from speckdet.config.loading import completed
from speckdet.data.catalog import whole_images
from speckdet.data.dataset import Dataset, Sample
from speckdet.data.loading.mapper import SceneMapper
from speckdet.data.problems import log_problems
from speckdet.data.splits.train_val import TrainValSplit, divide, fingerprint, recorded_split
from speckdet.errors import SpeckDetError
from speckdet.evaluation.intervals import LEAST_OBJECTS
from speckdet.fitting.statistics import learn_input_spec
from speckdet.imagery.view import InputSpec, View, log_notes
from speckdet.inference.options import Options
from speckdet.model_files.run_record import Inherited, read_run_record
from speckdet.own_files import RUN_RECORD
from speckdet.structures.kinds import KIND_NAMES
from speckdet.training.earlier_run import divide_after, inherited_from
from speckdet.training.mappers import check_readable, mapper_of, reads_whole_images
from speckdet.training.settings import check_settings
from speckdet.training.sources import open_data, read_options, takes_any_shape, validation_split
from speckdet.training.unlabelled_scenes import open_unlabelled, seen_unlabelled
from speckdet.words import counted

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset
    split: TrainValSplit
    #: How its images are to be read.
    options: Options
    #: The bands, the values and the resolution that the model learns from them.
    input_spec: InputSpec
    #: Each training image in those terms, before any `data.zoom`.
    views: list[View]
    #: The record of the run that is being resumed, if one is.
    record: dict[str, Any] | None
    inherited: Inherited
    #: The images of `data.learn_from`.
    unlabelled: Sequence[Sample] = ()

    @property
    def train(self) -> list[Sample]:
        return self.split.train

    @property
    def val(self) -> list[Sample]:
        return self.split.val

    @property
    def val_chooses_weights(self) -> bool:
        """With too few objects, one lucky hit would decide between them."""
        return _count_objects(self.val) >= LEAST_OBJECTS

    def held_out_files(self) -> set[str]:
        """The images of the training split of which no part is trained on."""
        if not self.split.held_out:
            return set()
        return {str(s.path) for s in self.val} - {str(s.path) for s in self.train}


def prepare_data(cfg: DictConfig) -> TrainingData:
    """Read and check the data. A run that is resumed keeps the split that it began with."""
    cfg = completed(cfg)
    check_settings(cfg)
    path = Path(str(cfg.train.output_dir), RUN_RECORD)
    record = read_run_record(path) if cfg.train.output_dir and path.exists() else None
    dataset = open_data(cfg, ask=record is None)
    _check_shape(cfg, dataset)
    return training_data(cfg, dataset, _split(cfg, dataset, record), record)


def training_data(
    cfg: DictConfig, dataset: Dataset, split: TrainValSplit, record: dict[str, Any] | None = None
) -> TrainingData:
    """For a set that is open and split already."""
    options = read_options(cfg)
    mapper = mapper_of(cfg, "train")
    if reads_whole_images(cfg):
        split = split._replace(train=whole_images(split.train))
        if not isinstance(mapper, SceneMapper):
            options = replace(options, resample=False)
    bands = resolved(cfg.data.bands)
    optional_bands = resolved(cfg.data.optional_bands) or ()
    input_spec, views = learn_input_spec(split.train, options, bands, optional_bands)
    if record and not record["may_resample"] and any(view.zoom != (1, 1) for view in views):
        options = replace(options, resample=False)
        input_spec, views = learn_input_spec(split.train, options, bands, optional_bands)
    check_readable(mapper, input_spec.scaling)
    inherited = Inherited.of(record or {})
    if cfg.train.init_checkpoint and not record:
        inherited = inherited_from(cfg.train.init_checkpoint, split.train)
    unlabelled = []
    if inputs := resolved(cfg.data.learn_from):
        unlabelled = open_unlabelled(inputs, dataset, split, input_spec.scaling.source_bands > 1)
        inherited = seen_unlabelled(unlabelled, split.train, inherited)
    return TrainingData(dataset, split, options, input_spec, views, record, inherited, unlabelled)


def _split(cfg: DictConfig, dataset: Dataset, record: dict[str, Any] | None) -> TrainValSplit:
    if record:
        recorded = recorded_split(dataset, record)
        if fingerprint(recorded.train) == record["data"]["train"]:
            return recorded
    settings = cfg.data
    val_split = validation_split(cfg)
    as_published = dataset.is_as_published(settings.as_published)
    if as_published and val_split == _reported_split(dataset):
        logger.info("The %s split is the one to report, so it chooses no weights.", val_split)
        val_split = None
    divide_anew = partial(
        divide,
        dataset,
        settings.train_split,
        val_split,
        settings.find_leaks,
        as_published=as_published,
    )
    if cfg.train.init_checkpoint:
        return divide_after(cfg.train.init_checkpoint, dataset, divide_anew)
    return divide_anew()


def _reported_split(dataset: Dataset) -> str:
    return "test" if dataset.splits.get("test") else "val"


def _check_shape(cfg: DictConfig, dataset: Dataset) -> None:
    if dataset.shape != "box" and not takes_any_shape(cfg):
        dataset.split(next(iter(dataset.splits), "train"))  # Errors in the labels come first.
        other = "" if dataset.shape == "point" else ", or --shape box for the boxes around them"
        raise SpeckDetError(
            f"{dataset.root} is read as {KIND_NAMES[dataset.shape]}, but this config takes only "
            f"upright boxes. Use specknet/base, with no mapper of your own{other}."
        )


def log_data(cfg: DictConfig, data: TrainingData) -> None:
    logger.info(
        "Data: %s labels, as %s; %s with %s, %s%s; classes: %s",
        data.dataset.format,
        KIND_NAMES[data.dataset.shape],
        counted(len(data.train), "training image"),
        counted(_count_objects(data.train), "object"),
        counted(len(data.val), "validation image"),
        _what_is_held_out(data) if data.split.held_out else "",
        ", ".join(data.dataset.classes),
    )
    log_problems(data.dataset.problems)
    if data.split.left_out:
        logger.warning(
            "%s left out, since validation or test images show the same objects. "
            "--as-published keeps all.",
            counted(len(data.split.left_out), "training image"),
        )
    if cfg.data.val_split and not data.val and not data.split.as_published:
        logger.warning(
            "The objects are too few or too close together to hold any out, so nothing is "
            "validated."
        )
    log_notes(data.views)


def _what_is_held_out(data: TrainingData) -> str:
    in_both = {sample.path for sample in data.train} & {sample.path for sample in data.val}
    unit = "blocks of ground" if in_both else "images"
    return f" ({unit} with {counted(_count_objects(data.val), 'object')}, held out)"


def _count_objects(samples: list[Sample]) -> int:
    return sum(len(sample.labels.objects) for sample in samples)
