"""A round of teaching: train on the finished windows, search some ground, and choose the next."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import islice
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
from speckdet.review.teaching.choice import choose, look_of, worth_per_click
from speckdet.review.teaching.learner import Learner
from speckdet.review.window import objects_of
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels
from speckdet.training.chips import Chip, cut_chip, detect_in, random_chips
from speckdet.training.fit_config import fit_config, model_info
from speckdet.training.prepare_data import TrainingData
from speckdet.training.pseudo_labels import (
    THRESHOLD_RANGE,
    UNLABELLED_PIXELS,
    as_sample,
    counts_at,
    image_cache,
    mixed_crops,
    pseudo_labels,
    thresholds_for_counts,
)

ROUND_STEPS = 150
FINISH_STEPS = 2000
#: The shares of its steps after which Finish labels the unlabelled ground anew, and its end.
_FINISH_STAGES = (1 / 3, 2 / 3, 1)
#: Shares of the config's learning rate: for a round, and on top of that for a model that was
#: trained before the review, which should keep what it knows.
_ROUND_RATE = 0.5
_TRAINED_RATE = 0.25
#: A round searches so many of the model's px at a time, until it expects so many objects there.
_SEARCH_PIXELS = 4e6
_ENOUGH_OBJECTS = 300
#: With fewer of a class on the searched ground, their number says little about its threshold.
_FEWEST_TO_COUNT = 10
_LEAST_RECALL = 0.9


class Teacher:
    """It reads the scenes through views of its own, and holds the review only for moments."""

    def __init__(self, session: Session, overrides: Sequence[str]):
        self._session = session
        self._config = load_config(DEFAULT_CONFIG, overrides)

    def run_round(self, is_final: bool, seconds: float = math.inf) -> None:
        """The final one is longer, and learns from the unlabelled ground too."""
        session = self._session
        with session.desk() as desk:
            self._ground = desk.ground
            entries = desk.journal.finished_windows()
            seen = list(desk.journal.entries)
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
        views = [view.enlarged(info.zoom) for view in self._views]
        windows, true = _labelled_chips(entries, samples, views)
        calibration = calibrate(entries, info.classes)
        rng = np.random.default_rng([cfg.train.seed, number])

        if is_final:
            rest = _without_windows(views, entries, samples)
            searched = next(random_chips(rest, UNLABELLED_PIXELS, rng), [])
            chips = [chip for _, chip in searched]
            scenes = {entry.scene for entry in entries} | {row for row, _ in searched}
            learner = Learner(cfg, self._with_marks(info, scenes), start)
            runner = Runner.load(session.folder, "cpu")
            counts = counts_at(detect_in(chips, runner), runner.info.thresholds)
            images = image_cache(cfg, [chip.view for chip in windows], chips)
            for until in _FINISH_STAGES:
                guessed = list(map(as_sample, chips, pseudo_labels(chips, runner, counts)))
                learner.train(mixed_crops(cfg, true, guessed, images), until)
                runner = learner.runner
            found = detect_in(chips, runner)
        else:
            learner = Learner(cfg, info, start)
            images = image_cache(cfg, [chip.view for chip in windows], [])
            learner.train(mixed_crops(cfg, true, [], images, number + 1), seconds=seconds)
            searched, found = _search(views, learner.runner, calibration, rng)
            counts = calibration.counts(Detections.join(found)).tolist()

        highest = _highest_thresholds(windows, true, learner.runner)
        thresholds = _thresholds(found, counts, calibration, highest)
        agreement = None
        if not is_final and any(entry.verdicts for entry in entries):
            agreement = round(calibration.agreement(Detections.join(found), thresholds), 4)
        queue = self._queue(searched, found, calibration, windows, seen, rng)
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
        """So that `eval` knows what it has seen. That reads those scenes whole."""
        marks = image_marks([unlabelled_sample(self._views[row].scene) for row in sorted(scenes)])
        return replace(info, training_images=sorted({*marks, *(info.training_images or ())}))

    def _queue(
        self,
        searched: list[tuple[int, Chip]],
        found: list[Detections],
        calibration: Calibration,
        known: list[Chip],
        seen: list[int],
        rng: np.random.Generator,
    ) -> list[int]:
        """Of the open windows that are centred on the searched ground."""
        grid = self._ground.grid
        is_open = self._ground.shares > 0
        is_open[seen] = False
        numbers = []
        looks = []
        places = [np.zeros(0, int)]
        for (scene, chip), detections in zip(searched, found):
            places.append(grid.locate(scene, chip.to_scene(detections).centres))
            pixels = chip.pixels
            under = grid.under(scene, chip.window.bounds).ravel()
            for number in under[is_open[under]].tolist():
                box = chip.from_scene(Labels([grid.bounds(number)]))
                if ((box.centres >= 0) & (box.centres < pixels.shape[1::-1])).all():
                    x0, y0, x1, y1 = box.pixel_bounds[0].clip(0)
                    numbers.append(number)
                    looks.append(look_of(pixels[y0:y1, x0:x1]))
        if not numbers:
            return []
        chances = calibration.chances(Detections.join(found))
        worth = worth_per_click(np.concatenate(places), chances, len(grid))
        known_looks = np.array([look_of(chip.pixels) for chip in known])
        return [
            numbers[row] for row in choose(worth[:, numbers], np.array(looks), known_looks, rng)
        ]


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


def _without_windows(
    views: Sequence[View], entries: Sequence[Entry], samples: Sequence[Sample]
) -> list[View]:
    rest = list(views)
    for entry, sample in zip(entries, samples):
        view = rest[entry.scene]
        area = outline(view.scene) if view.area is None else view.area
        rest[entry.scene] = replace(view, area=polygons_of(area.difference(sample.area)))
    return rest


def _search(
    views: Sequence[View], runner: Runner, calibration: Calibration, rng: np.random.Generator
) -> tuple[list[tuple[int, Chip]], list[Detections]]:
    """Only as much ground as it takes to choose windows and thresholds."""
    searched = []
    found = []
    batches = random_chips(views, _SEARCH_PIXELS, rng)
    for batch in islice(batches, round(UNLABELLED_PIXELS / _SEARCH_PIXELS)):
        searched += batch
        found += detect_in([chip for _, chip in batch], runner)
        if calibration.counts(Detections.join(found)).sum() >= _ENOUGH_OBJECTS:
            break
    return searched, found


def _highest_thresholds(windows: list[Chip], true: list[Sample], runner: Runner) -> list[float]:
    """A young model's scores may all be low. It has to find most of the objects that it learned."""
    classes = Labels.join([sample.labels for sample in true]).classes
    counts = _LEAST_RECALL * np.bincount(classes, minlength=len(runner.classes))
    return thresholds_for_counts(detect_in(windows, runner), counts.tolist())


def _thresholds(
    found: Sequence[Detections],
    counts: Sequence[float],
    calibration: Calibration,
    highest: list[float],
) -> list[float]:
    """Those at which the model reports as many objects as are expected."""
    by_count = thresholds_for_counts(found, counts)
    thresholds = np.where(np.less(counts, _FEWEST_TO_COUNT), calibration.even_scores(), by_count)
    return np.minimum(thresholds, highest).clip(*THRESHOLD_RANGE).round(3).tolist()
