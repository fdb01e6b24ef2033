"""A round of teaching: train on the finished windows, search some ground, and choose the next."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from omegaconf import DictConfig

from speckdet.config.loading import load_config
from speckdet.data.checks.samples import unlabelled_sample
from speckdet.data.dataset import Dataset, Sample
from speckdet.data.discovery.review_record import Entry, Round
from speckdet.data.splits.train_val import TrainValSplit, image_marks
from speckdet.errors import SpeckDetError
from speckdet.fitting.statistics import with_whole_objects
from speckdet.imagery.geo.footprints import outline, polygons_of
from speckdet.imagery.view import View
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import DEFAULT_CONFIG, MODEL_NAME
from speckdet.model_files.run_record import Inherited
from speckdet.model_files.stored_graph import read_graphs
from speckdet.review.folder import model_to_improve
from speckdet.review.session import Session
from speckdet.review.teaching.calibration import Calibration, calibrate
from speckdet.review.teaching.learner import Learner
from speckdet.review.teaching.search import Searched, next_windows, search
from speckdet.review.window import objects_of
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels
from speckdet.training.chips import Chip, cut_chip, detect_in
from speckdet.training.fit_config import fit_config, model_info
from speckdet.training.prepare_data import TrainingData
from speckdet.training.pseudo_labels import (
    THRESHOLD_RANGE,
    as_sample,
    counts_at,
    image_cache,
    mixed_crops,
    pseudo_labels,
    thresholds_by_count,
    thresholds_for_counts,
)

ROUND_STEPS = 400
FINISH_STEPS = 2000
#: The shares of its steps after which Finish labels the unlabelled ground, and its end.
_FINISH_STAGES = (0.2, 0.45, 0.7, 1)
#: Shares of the config's learning rate: for a round, and on top of that for a model that was
#: trained before the review, which should keep what it knows.
_ROUND_RATE = 0.5
_TRAINED_RATE = 0.25
#: Ground is searched until so many objects are expected on it.
_ROUND_OBJECTS = 300
_FINISH_OBJECTS = 4000
#: It takes so many corrected windows to tell how accurate a model is.
_LEAST_JUDGED = 8
_LEAST_RECALL = 0.9


class Teacher:
    """It reads the scenes through views of its own, and holds the review only for moments."""

    def __init__(self, session: Session, overrides: Sequence[str]):
        self._session = session
        self._config = load_config(DEFAULT_CONFIG, [f"train.device={session.device}", *overrides])
        self._marks: dict[int, str] = {}

    def run_round(self, is_final: bool, seconds: float = math.inf) -> None:
        """The final one is longer, and learns from the unlabelled ground too."""
        session = self._session
        with session.desk() as desk:
            self._ground = desk.ground
            entries = desk.journal.finished_windows()
            seen = list(desk.journal.entries.values())
            number = len(desk.journal.rounds)
            revision = desk.journal.revisions.total()
        if not any(entry.names for entry in entries):
            raise SpeckDetError("There is nothing to learn from yet. Mark a few objects first.")
        start: Path | None = session.folder / MODEL_NAME
        if not number:
            start = model_to_improve(session.folder, session.start.header)
        samples = [self._sample(entry) for entry in entries]
        cfg, info = self._fitted(entries, samples, number, is_final)
        seen_before = read_graphs(start)[1].training_images if start else None
        info = replace(info, training_images=seen_before)
        info = self._with_marks(info, {entry.scene for entry in entries})
        views = [view.enlarged(info.zoom) for view in self._views]
        windows, true = _labelled_chips(entries, samples, views)
        calibration = calibrate(entries, info.classes)
        rng = np.random.default_rng([cfg.train.seed, number])

        grid = self._ground.grid
        if is_final:
            last = Runner.load(session.folder, "cpu")
            rest = _without_windows(views, seen)
            searched = search(rest, grid, last, calibration, _FINISH_OBJECTS, rng)
            counts = counts_at([searched.found], last.info.thresholds)
            info = self._with_marks(info, {row for row, _ in searched.chips})
            learner = Learner(cfg, info, start)
            _finish(cfg, learner, windows, true, [chip for _, chip in searched.chips], counts)
            searched = Searched.of(searched.chips, learner.runner, grid)
        else:
            learner = Learner(cfg, info, start)
            crops = mixed_crops(cfg, true, [], image_cache(cfg, windows), number + 1)
            learner.train(crops, seconds=seconds)
            searched = search(views, grid, learner.runner, calibration, _ROUND_OBJECTS, rng)
            counts = searched.counts(calibration).tolist()

        highest = _highest_thresholds(windows, true, learner.runner)
        thresholds = _thresholds(searched.found, counts, calibration, highest)
        agreement = None
        if not is_final and sum(bool(entry.verdicts) for entry in entries) >= _LEAST_JUDGED:
            expected = calibration.agreement(searched.found, searched.windows, thresholds)
            agreement = round(expected, 4)
        is_open = self._ground.shares > 0
        is_open[[entry.window for entry in seen]] = False
        queue = next_windows(searched, grid, is_open, calibration, windows, rng)
        with session.desk() as desk, desk.journal.changing():
            session.check_teachable()
            learner.save(session.folder / MODEL_NAME, thresholds)
            desk.journal.append(
                Round(len(entries), revision, thresholds, agreement, queue, is_final)
            )

    @cached_property
    def _views(self) -> list[View]:
        """Before a model's own zoom."""
        return [replace(s.open_view(), zoom=s.zoom, area=s.area) for s in self._ground.scenes]

    def _sample(self, entry: Entry) -> Sample:
        header = self._session.start.header
        scene = self._views[entry.scene].scene
        objects = objects_of(entry, header.classes, header.shape).clip(scene.width, scene.height)
        labels = Labels(objects.geometry, objects.classes)
        return Sample(scene, entry.window, "", labels, labels, area=entry.labelled_area)

    def _fitted(
        self, entries: Sequence[Entry], samples: list[Sample], number: int, is_final: bool
    ) -> tuple[DictConfig, ModelInfo]:
        """Each round fits the config again, since the first few examples may be unusual."""
        header, first, *_ = self._session.start
        cfg = deepcopy(self._config)
        steps = cfg.train.max_iter or (FINISH_STEPS if is_final else ROUND_STEPS)
        cfg.train.max_iter = None  # So the weight decay is that of one long run.
        cfg.train.seed += 1000 * (header.seed or 0) + number
        if header.model.is_trained:
            cfg.data.zoom = first.zoom
            cfg.optimizer.lr *= _TRAINED_RATE
        dataset = Dataset(
            self._session.folder, "review", header.classes, {}, {}, shape=header.shape
        )
        views = [self._views[entry.scene] for entry in entries]
        split = TrainValSplit(samples, [], held_out=False)
        data = TrainingData(dataset, split, Options(), first.input_spec, views, None, Inherited())
        cfg = fit_config(cfg, data)
        cfg.train.max_iter = steps
        if not is_final:
            cfg.optimizer.lr *= _ROUND_RATE
            cfg.dataloader.batch_size = max(2, cfg.dataloader.batch_size // 2)
        info = model_info(cfg, data)
        if header.model.is_trained:
            info = replace(first, trained_on=info.trained_on)
        return cfg, info

    def _with_marks(self, info: ModelInfo, scenes: set[int]) -> ModelInfo:
        """So that `eval` knows what it has seen. That reads each scene whole, once."""
        for row in sorted(scenes - self._marks.keys()):
            [self._marks[row]] = image_marks([unlabelled_sample(self._views[row].scene)])
        marks = [self._marks[row] for row in scenes]
        return replace(info, training_images=sorted({*marks, *(info.training_images or ())}))


def _finish(
    cfg: DictConfig,
    learner: Learner,
    windows: list[Chip],
    true: list[Sample],
    unlabelled: list[Chip],
    counts: list[float],
) -> None:
    """The true labels come first, so that a better model labels the rest."""
    learner.train(mixed_crops(cfg, true, [], image_cache(cfg, windows)), _FINISH_STAGES[0])
    images = image_cache(cfg, [*windows, *unlabelled])
    for until in _FINISH_STAGES[1:]:
        labels = pseudo_labels(unlabelled, learner.runner, counts)
        learner.train(mixed_crops(cfg, true, [*map(as_sample, unlabelled, labels)], images), until)


def _labelled_chips(
    entries: Sequence[Entry], samples: Sequence[Sample], views: Sequence[View]
) -> tuple[list[Chip], list[Sample]]:
    """Each window, widened to hold its objects whole, and its labels in those pixels."""
    chips = []
    labelled = []
    for entry, sample in zip(entries, samples):
        view = replace(views[entry.scene], area=with_whole_objects(sample))
        with view.scene:
            if chip := cut_chip(view, view.extent):
                chips.append(chip)
                labelled.append(as_sample(chip, chip.from_scene(sample.labels)))
    return chips, labelled


def _without_windows(views: Sequence[View], entries: Sequence[Entry]) -> list[View]:
    rest = list(views)
    for entry in entries:
        view = rest[entry.scene]
        area = outline(view.scene) if view.area is None else view.area
        rest[entry.scene] = replace(view, area=polygons_of(area.difference(entry.labelled_area)))
    return rest


def _highest_thresholds(windows: list[Chip], true: list[Sample], runner: Runner) -> list[float]:
    """A young model's scores may all be low. It has to find most of the objects that it learned."""
    classes = Labels.join([sample.labels for sample in true]).classes
    counts = _LEAST_RECALL * np.bincount(classes, minlength=len(runner.classes))
    return thresholds_for_counts(detect_in(windows, runner), counts.tolist())


def _thresholds(
    found: Detections,
    counts: Sequence[float],
    calibration: Calibration,
    highest: list[float],
) -> list[float]:
    """Those at which the model reports as many objects as are expected."""
    thresholds = thresholds_by_count([found], counts, calibration.even_scores().tolist())
    return np.minimum(thresholds, highest).clip(*THRESHOLD_RANGE).round(3).tolist()
