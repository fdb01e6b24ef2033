"""`--learn-from`: a run labels its unlabelled images, and learns from those labels too."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
from detectron2.engine import HookBase
from detectron2.utils import comm
from omegaconf import DictConfig

from speckdet.data.dataset import sample_views
from speckdet.errors import SpeckDetError
from speckdet.evaluation.evaluate import run_and_score
from speckdet.evaluation.thresholds import best_thresholds
from speckdet.export.stored_graphs import can_store_graph, float_graph
from speckdet.inference.backends.onnx_runtime import StoredNetwork
from speckdet.inference.runner import Runner
from speckdet.loading.batches import Batch, StepLoader
from speckdet.loading.image_cache import ImageCache
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import MODEL_NAME
from speckdet.structures.labels import Labels
from speckdet.training import loaders
from speckdet.training.chips import Chip, detect_in, random_chips
from speckdet.training.final_model import scoring_network, write_model
from speckdet.training.mappers import reads_whole_images
from speckdet.training.prepare_data import TrainingData
from speckdet.training.pseudo_labels import (
    UNLABELLED_PIXELS,
    as_sample,
    counts_at,
    image_cache,
    mixed_crops,
    pseudo_labels,
    thresholds_by_count,
)
from speckdet.words import counted

logger = logging.getLogger(__name__)

#: The shares of the run after which the unlabelled images are labelled anew.
_STAGES = (0.25, 0.45, 0.65)
#: Without validation, the objects are counted at this score when they are first labelled.
_FIRST_THRESHOLD = 0.48


class SelfTraining(HookBase):
    """It is the run's loader too. Its state is the labels, so that a resumed run has the same."""

    def __init__(self, cfg: DictConfig, data: TrainingData, info: ModelInfo, has_loader: bool):
        if has_loader or reads_whole_images(cfg):
            raise SpeckDetError(
                "--learn-from trains on crops, and this config has a mapper or a loader of its "
                "own. Use specknet/base, or leave the flag out."
            )
        self._cfg = cfg
        self._data = data
        self._info = info
        self._views = sample_views(data.unlabelled, info.input_spec, data.options)
        #: For each class, how many objects the unlabelled ground is taken to hold.
        self._counts: list[float] = []
        self._labels: list[Labels] = []
        self._labelled_at = 0

    def __iter__(self) -> Iterator[Batch]:
        cfg = self._cfg
        total = cfg.train.max_iter
        for start, end in pairwise([0, *(round(share * total) for share in _STAGES), total]):
            done = self.trainer.state.steps_done
            if done >= end:
                continue
            if start > self._labelled_at:
                self._label(start)
            crops = None
            if self._labels:
                guessed = list(map(as_sample, self._chips, self._labels))
                crops = mixed_crops(cfg, self._data.train, guessed, self._images)
            loader = cast(StepLoader, loaders.train_loader(cfg, self._data, crops))
            with closing(iter(loader)) as batches:
                yield from islice(batches, end - done)

    def after_step(self) -> None:
        """Without validation, the final model reports as many objects as the first one found."""
        is_last = self.trainer.state.steps_done == self._cfg.train.max_iter
        if not (is_last and self._counts) or self._data.val or self._cfg.train.threshold:
            return
        if comm.is_main_process():
            found = detect_in(self._chips, self._runner())
            thresholds = thresholds_by_count(found, self._counts, self._info.thresholds)
            info = replace(self._info, thresholds=thresholds)
            write_model(self.trainer.folder / MODEL_NAME, self._weights(), info)

    def state_dict(self) -> dict[str, Any]:
        labels = [(each.geometry, each.classes, each.ignored) for each in self._labels]
        return {"counts": self._counts, "labels": labels, "labelled_at": self._labelled_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._counts = state["counts"]
        self._labels = [Labels(*columns) for columns in state["labels"]]
        self._labelled_at = state["labelled_at"]

    def _label(self, step: int) -> None:
        """All processes take the labels of the first, since their norm statistics differ."""
        runner = self._runner()
        if not self._counts:
            self._counts = counts_at(detect_in(self._chips, runner), self._thresholds(runner))
        labels = pseudo_labels(self._chips, runner, self._counts)
        self._counts, self._labels = comm.all_gather((self._counts, labels))[0]
        self._labelled_at = step
        objects = sum(len(labels.objects) for labels in self._labels)
        logger.info(
            "Step %d: it has labelled %s on the unlabelled ground.",
            step,
            counted(objects, "object"),
        )

    def _thresholds(self, runner: Runner) -> list[float]:
        data = self._data
        samples = data.val or data.train
        evaluation = run_and_score(runner, samples, runner.classes, "Validating", data.options)
        best = best_thresholds(evaluation)
        # On its own training images, only a model whose scores are all still low asks for less.
        return (best if data.val else np.minimum(best, _FIRST_THRESHOLD)).tolist()

    def _weights(self) -> dict[str, Any]:
        state = self.trainer.state
        return state.average.weights if state.average else state.model.state_dict()

    def _runner(self) -> Runner:
        model = self.trainer.build_model(self._cfg)
        model.load_state_dict(self._weights())
        if self.trainer.device.type == "cpu" and can_store_graph(model):  # Twice as fast.
            graph = float_graph(model, self._info.scaling.channels)
            return Runner(StoredNetwork(graph, Path(MODEL_NAME)), self._info)
        return Runner(scoring_network(self._cfg, model, as_published=False), self._info)

    @cached_property
    def _chips(self) -> list[Chip]:
        rng = np.random.default_rng(self._cfg.train.seed)
        return [chip for _, chip in next(random_chips(self._views, UNLABELLED_PIXELS, rng), [])]

    @cached_property
    def _images(self) -> ImageCache:
        views = [view.enlarged(self._info.zoom) for view in self._data.views]
        return image_cache(self._cfg, self._chips, views)
