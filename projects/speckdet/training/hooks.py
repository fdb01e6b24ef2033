"""What happens between steps: validation, and saving."""

import logging
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from detectron2.engine import HookBase, LRScheduler
from detectron2.evaluation.testing import flatten_results_dict
from detectron2.utils import comm
from omegaconf import DictConfig

from speckdet.data.dataset import Sample
from speckdet.errors import Interrupted
from speckdet.evaluation.evaluate import run_and_score
from speckdet.evaluation.few_labels import choose_thresholds
from speckdet.evaluation.scoring import Evaluation
from speckdet.inference.runner import Runner
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import MODEL_NAME
from speckdet.training.checkpoint import TrainingState, require_finite
from speckdet.training.final_model import scoring_network, write_model
from speckdet.training.missing_labels import ground_to_search, unlabelled_objects, warn_of
from speckdet.training.prepare_data import TrainingData

logger = logging.getLogger(__name__)


class KeepBest(HookBase):
    """Validates at even intervals, and writes the model file whenever AP is the best so far.

    With too few validation objects to tell, or none, the file holds the latest weights.
    """

    def __init__(
        self,
        cfg: DictConfig,
        data: TrainingData,
        info: ModelInfo,
        state: TrainingState,
        folder: Path,
    ):
        self._cfg = cfg
        self._data = data
        self._state = state
        self._path = folder / MODEL_NAME
        self._info = info
        total = cfg.train.max_iter
        count = cfg.train.validations
        self._due = {-(-total * number // count) for number in range(1, count + 1)}
        if (period := cfg.train.eval_period) is not None:
            self._due = {*range(0, total, period or total), total}
        #: The best validation of this process; None if there was none, or it came before a resume.
        self.best: Evaluation | None = None

    def after_step(self) -> None:
        if self.is_due():
            self.keep()

    def is_due(self) -> bool:
        return self._state.steps_done in self._due

    def keep(self) -> None:
        state = self._state
        info = self._info
        weights = _weights_to_score(state)
        require_finite(weights)
        if comm.get_world_size() > 1:
            # Each process has norm statistics of its own; all must score the ones that get saved.
            for name, _ in state.model.named_buffers():
                if name in weights:
                    torch.distributed.broadcast(weights[name], 0)
        if self._data.val:
            evaluation = self._validate(weights)
            ap = evaluation.uncapped.metrics["AP"] or 0.0
            is_worse = state.best_score is not None and ap < state.best_score
            if is_worse and self._data.val_chooses_weights and self._path.exists():
                return
            state.best_score = ap
            self.best = evaluation
            thresholds = choose_thresholds(evaluation, self._cfg.train.expected_threshold)
            info = replace(info, thresholds=thresholds)
        if comm.is_main_process():
            write_model(self._path, weights, info)

    def _validate(self, weights: dict[str, Any]) -> Evaluation:
        evaluation = _score(self.trainer, weights, self._data.val, "Validating")
        metrics = {
            k: v
            for k, v in evaluation.metrics.items()
            if isinstance(v, float) and k != "match_distance"
        }
        scalars = {f"val/{key}": value for key, value in metrics.items()}
        self.trainer.storage.put_scalars(**scalars, smoothing_hint=False)
        shown = [f"{key} {metrics[key]:.1f}" for key in ("AP", "AP50", "APvt") if key in metrics]
        logger.info(
            "Step %d: validation %s", self._state.steps_done, ", ".join(shown) or "is empty"
        )
        return evaluation


class NoticeMissingLabels(HookBase):
    """After each of `steps`, asks the model for objects that have no label, until it has warned."""

    def __init__(self, steps: Sequence[int]):
        self._steps = set(steps)
        self._warn: Callable[[], None] | None = None

    def before_train(self) -> None:
        if self.trainer.cfg.train.init_checkpoint and not self.trainer.state.steps_done:
            self.after_step()

    def after_step(self) -> None:
        trainer = self.trainer
        if trainer.state.steps_done not in self._steps:
            return
        samples = ground_to_search(trainer.data)
        weights = _weights_to_score(trainer.state)
        if unlabelled := unlabelled_objects(_score(trainer, weights, samples, "Checking labels")):
            self._warn = partial(warn_of, unlabelled, samples)
            self._warn()
            self._steps.clear()

    def after_train(self) -> None:
        """Again, for whoever reads only the end of the log."""
        if self._warn:
            self._warn()


def _weights_to_score(state: TrainingState) -> dict[str, Any]:
    return state.average.weights if state.average else state.model.state_dict()


def _score(
    trainer: Any, weights: dict[str, Any], samples: Sequence[Sample], task: str
) -> Evaluation:
    """With a network of its own, so that the one in training stays as it is."""
    model = trainer.build_model(trainer.cfg)
    model.load_state_dict(weights)
    network = scoring_network(trainer.cfg, model, trainer.data.split.as_published)
    runner = Runner(network, trainer.info)
    return run_and_score(runner, samples, runner.classes, task, trainer.data.options)


class RunTest(HookBase):
    """Runs `Trainer.test` on the weights as they are, when `is_due`, and records the results."""

    def __init__(self, cfg: DictConfig, is_due: Callable[[], bool]):
        self._cfg = cfg
        self._is_due = is_due

    def after_step(self) -> None:
        if self._is_due():
            results = self.trainer.test(self._cfg, self.trainer.model) or {}
            figures = {key: float(value) for key, value in flatten_results_dict(results).items()}
            self.trainer.storage.put_scalars(**figures, smoothing_hint=False)
            comm.synchronize()


class SaveCheckpoints(HookBase):
    """Saves every so many minutes or steps, at the end, and on Ctrl-C or SIGTERM."""

    def __init__(self, state: TrainingState, folder: Path, minutes: float, period: int | None):
        self._state = state
        self._folder = folder
        self._seconds = 60 * minutes
        self._period = period
        self._handlers: dict[int, Any] = {}

    def before_train(self) -> None:
        self._saved_at = time.monotonic()
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, self._request_stop)

    def after_step(self) -> None:
        done = self._state.steps_done
        stopping = self.trainer.stop_agreed
        finished = done == self.trainer.max_iter
        is_due = time.monotonic() - self._saved_at >= self._seconds
        if stopping or finished or is_due or (self._period and done % self._period == 0):
            if comm.is_main_process():
                self._state.save(self._folder, self.trainer.hook_states())
            self._saved_at = time.monotonic()
        if stopping and not finished:
            comm.synchronize()
            raise Interrupted(
                f"Stopped and saved after step {done}. Add --resume to go on.", stopping
            )

    def after_train(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _request_stop(self, number: int, _frame: Any) -> None:
        self.trainer.stop_requested = number


def named_hooks(hooks: Sequence[HookBase]) -> dict[str, HookBase]:
    """By their classes' names, numbered from the second of a class on. The schedule's hook is left
    out, since the step stands for its state.
    """
    seen = Counter[str]()
    named = {}
    for hook in hooks:
        kind = type(hook).__qualname__
        seen[kind] += 1
        if not isinstance(hook, LRScheduler):
            named[kind if seen[kind] == 1 else f"{kind} {seen[kind]}"] = hook
    return named
