"""A trial is one model and the ground that it is scored on, in `evaluate` and in `compare`."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from speckdet import __version__
from speckdet.api.models import runner_for
from speckdet.data.class_subset import keep_classes
from speckdet.data.classes import class_key
from speckdet.data.dataset import Dataset, Sample, sample_views
from speckdet.data.discovery.split_names import SPLIT_WORDS
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.errors import SpeckDetError
from speckdet.evaluation.evaluate import run_and_score, thresholds_for
from speckdet.evaluation.scoring import Evaluation
from speckdet.evaluation.select_split import split_to_score
from speckdet.evaluation.summary import summarize
from speckdet.imagery.view import View, log_notes
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.model_files.run_record import read_run_record
from speckdet.own_files import RUN_RECORD
from speckdet.words import counted

logger = logging.getLogger(__name__)

#: How a run read its labels: keys of its config's `data`, and fields of `LabelOptions`.
_LABEL_SETTINGS = ("format", "class_field", "aoi", "unlabelled", "match_distance")


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked for, whatever the model. `evaluate` describes each."""

    data: str
    split: str | None
    classes: Sequence[str] | None
    as_published: bool
    labels: LabelOptions
    options: Options
    device: str
    mixed_precision: bool
    config_file: str | Path | None


class Trial(NamedTuple):
    model: str | None  # as it was named; None for a `Detector`
    runner: Runner
    record: dict[str, Any] | None  # of the model's run
    dataset: Dataset
    split: str
    samples: list[Sample]
    views: list[View]
    options: Options
    as_published: bool
    flattery: str | None

    @property
    def thresholds(self) -> list[float]:
        return thresholds_for(self.runner, self.dataset.classes, self.options.threshold)


def prepare_trial(model: str | Path | Runner, request: Request) -> Trial:
    runner = _load(model, request, request.as_published)
    record = _record_of(model, runner)
    settings = _run_settings(record, request.data)
    labels = replace(request.labels, model_shape=runner.info.shape).for_scoring()
    dataset = _open(request, _as_in_training(labels, settings))
    as_published = dataset.is_as_published(request.as_published)
    if as_published and runner.precision != "float32":
        runner = _in_float32(model, runner, request)

    # A model knows its training data by the labels of all its classes, so the others go afterwards.
    classes = request.classes or settings.get("classes")
    as_learned = _with_classes_of(runner, dataset, classes) if classes else dataset
    name = SPLIT_WORDS.get(request.split.lower(), request.split) if request.split else None
    split, samples, flattery = split_to_score(as_learned, name, runner.info, record, as_published)
    if classes:
        dataset = keep_classes(dataset, classes)
        # A model has learned to tell its own classes apart, so taking one for another is a mistake.
        scored = replace(as_learned, splits={split: samples})
        samples = keep_classes(scored, classes, ignore_others=False).splits[split]
    if record and record.get("left_out"):
        logger.info(
            "The run left %s out of training, as repeats or leaks. To compare with a "
            "paper, train with --as-published, which keeps them.",
            counted(len(record["left_out"]), "image"),
        )
    logger.info("Scoring the %s split: %s", split, counted(len(samples), "image"))

    options = replace(request.options, find_scale=not as_published)
    views = sample_views(samples, runner.info.input_spec, options)
    views = [replace(view, finds_collar=not as_published) for view in views]
    runner.plan_for((view.pixels for view in views), options)
    views = runner.at_best_scale(views, options)
    log_notes(views)
    model_name = None if isinstance(model, Runner) else str(model)
    return Trial(
        model_name, runner, record, dataset, split, samples, views, options, as_published, flattery
    )


def run_trial(trial: Trial) -> tuple[Evaluation, dict[str, Any]]:
    """Also gives what `scores.json` holds."""
    classes = trial.dataset.classes
    evaluation = run_and_score(
        trial.runner, trial.samples, classes, options=trial.options, views=trial.views
    )
    about = {
        "model": trial.model,
        "data": str(trial.dataset.root),
        "split": trial.split,
        "images": len(trial.samples),
        "thresholds": dict(zip(classes, trial.thresholds)),
        "precision": trial.runner.precision,
        "augment": trial.options.augment,
        "as_published": trial.as_published and trial.runner.precision == "float32",
        "speckdet_version": __version__,
    }
    scores = summarize(evaluation, trial.thresholds)
    caution = " ".join(filter(None, [trial.flattery, scores["caution"]])) or None
    return evaluation, scores | {"caution": caution, "about": about}


def _load(model: str | Path | Runner, request: Request, as_published: bool) -> Runner:
    mixed_precision = request.mixed_precision and not as_published
    return runner_for(model, request.config_file, request.device, mixed_precision, request.data)


def _in_float32(model: str | Path | Runner, runner: Runner, request: Request) -> Runner:
    """A benchmark is still scored where that can't be had, unless `as_published` was asked for."""
    if request.as_published:  # A path was loaded in float32.
        raise SpeckDetError(
            f"Scores as published are in float32, and this Detector computes in "
            f"{runner.precision}. Load it with mixed_precision=False, or pass the model's path."
        )
    with suppress(SpeckDetError):  # 8-bit weights need the training install for it.
        runner = _load(model, request, as_published=True)
    if runner.precision != "float32":
        logger.warning(
            "This benchmark is scored in %s, and papers score it in float32. For that, pass the "
            "model's path, with the training install.",
            runner.precision,
        )
    return runner


def _with_classes_of(runner: Runner, dataset: Dataset, classes: Sequence[str]) -> Dataset:
    """The set with `classes`, and with those that the model knows."""
    known = set(map(class_key, runner.classes))
    learned = [name for name in dataset.classes if class_key(name) in known]
    return keep_classes(dataset, [*classes, *learned])


def _record_of(model: str | Path | Runner, runner: Runner) -> dict[str, Any] | None:
    """That of a run folder, or of the run in whose folder its model file still lies."""
    path = model.path if isinstance(model, Runner) else Path(model)
    if path is None:
        return None
    if (path / RUN_RECORD).is_file():
        return read_run_record(path / RUN_RECORD)
    if path.is_file() and (beside := path.with_name(RUN_RECORD)).is_file():
        with suppress(SpeckDetError):  # Other programs write files of that name too.
            record = read_run_record(beside)
            return record if record["data"].get("train") == runner.info.trained_on else None
    return None


def _run_settings(record: dict[str, Any] | None, data: str) -> dict[str, Any]:
    """The `data` of a run's config, if it was trained from this very path."""
    settings = record["config"]["data"] if record else {}
    is_its_data = settings and Path(str(settings["source"])).resolve() == Path(data).resolve()
    return settings if is_its_data else {}


def _as_in_training(options: LabelOptions, settings: dict[str, Any]) -> LabelOptions:
    """A run's own data is read as it was then, as far as the flags leave that open."""
    if not settings:
        return options
    taken = {
        key: settings[key]
        for key in _LABEL_SETTINGS
        if settings.get(key) and not getattr(options, key)
    }
    if "aoi" in taken:
        logger.info("As in training, only the ground in %s counts. --aoi changes it.", taken["aoi"])
    return replace(options, ask=False, **taken)


def _open(request: Request, options: LabelOptions) -> Dataset:
    if request.config_file:  # It may have registered the set.
        from speckdet.data.registered import is_registered, listed, open_listed

        if is_registered(request.data):
            return open_listed({request.split or "val": listed(request.data)}, options)
    return open_dataset(request.data, options)
