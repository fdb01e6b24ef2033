"""Step 3 of training: Detectron2's `DefaultTrainer`, for a LazyConfig and for any device."""

import logging
import signal
import time
import warnings
from collections.abc import Generator, Iterable
from contextlib import nullcontext
from inspect import getattr_static
from typing import Any
from weakref import proxy

import numpy as np
import torch
from detectron2.engine import DefaultTrainer, HookBase, TrainerBase, hooks
from detectron2.evaluation import DatasetEvaluator
from detectron2.solver import LRMultiplier
from detectron2.utils import comm
from detectron2.utils.events import EventWriter
from omegaconf import DictConfig, OmegaConf
from torch import nn
from torch.optim.lr_scheduler import LRScheduler

from speckdet.config.building import build, resolved
from speckdet.errors import SpeckDetError
from speckdet.evaluation.scoring import Evaluation
from speckdet.loading.batches import Batch
from speckdet.model_files.lookup import MODEL_NAME
from speckdet.modeling.devices import choose_device, keep_freed_memory
from speckdet.modeling.precision import accelerate, native_half
from speckdet.modeling.stock import fit_for
from speckdet.own_files import RUN_RECORD
from speckdet.training import loaders
from speckdet.training.average import WeightAverage
from speckdet.training.checkpoint import PthCheckpointer, TrainingState, checkpoints
from speckdet.training.final_model import finish
from speckdet.training.fine_tuning import fine_tune
from speckdet.training.fit_config import as_fitted, fit_config, log_fitted, model_info
from speckdet.training.hooks import (
    KeepBest,
    NoticeMissingLabels,
    RunTest,
    SaveCheckpoints,
    named_hooks,
)
from speckdet.training.mappers import reads_whole_images
from speckdet.training.metrics import MetricsWriter, ShowProgress, WriteMetrics
from speckdet.training.prepare_data import log_data, prepare_data
from speckdet.training.run_folder import (
    check_same_run,
    claim,
    output_folder,
    refuse_overwrite,
    run_record,
)
from speckdet.training.score_config import config_to_test, score_weights
from speckdet.training.self_training import SelfTraining
from speckdet.training.starting_weights import load_backbone
from speckdet.training.stepping import DivergedError, Stepper
from speckdet.words import counted

logger = logging.getLogger(__name__)
#: In steps. Other processes hear of a request to stop only when losses are read.
_MOST_LAG = 20


class Trainer(DefaultTrainer):
    """Takes a LazyConfig, and keeps a copy that is fitted to the data as `cfg`.

    Each `build_` method may be overridden, as in Detectron2. Those that need the data, or a fitted
    config and are handed another, read the data afresh.
    """

    start_iter: int

    def __init__(self, cfg: DictConfig):
        # DefaultTrainer's own constructor needs a yacs config, and GPUs for several processes.
        TrainerBase.__init__(self)
        self.folder = output_folder(cfg)
        refuse_overwrite(self.folder, resume=True)
        self.data = prepare_data(cfg)
        self.cfg = cfg = fit_config(cfg, self.data)
        log_data(cfg, self.data)
        log_fitted(cfg)
        comm.synchronize()  # All have seen the folder as it was.
        settings = cfg.train
        self.max_iter = settings.max_iter
        self.device = choose_device(settings.device)
        half = native_half(self.device) if settings.mixed_precision else None
        #: The signal that this process got, and the one that all processes have heard of.
        self.stop_requested = self.stop_agreed = 0
        self._resume = False
        self._held_out = self.data.held_out_files()

        torch.manual_seed(settings.seed)
        model = self.build_model(cfg)
        self.info = info = model_info(cfg, self.data)
        if not checkpoints(self.folder):
            if settings.init_checkpoint:
                fine_tune(model, info, settings.init_checkpoint)
            elif settings.backbone_weights:
                load_backbone(model, settings.backbone_weights)
        self.half = accelerate(model.train(), self.device, half)
        self.state = TrainingState(
            model,
            self.build_optimizer(cfg, model),
            WeightAverage(model, settings.average_share) if settings.average_share else None,
            torch.amp.GradScaler(self.device.type, enabled=self.half == torch.float16),
        )
        # DefaultTrainer's `model`, `optimizer` and `data_loader` are kept on `_trainer`.
        self._trainer = self.state
        self.data_loader: Iterable[Any]
        self.self_training = None
        if self.data.unlabelled:
            self.self_training = SelfTraining(
                cfg, self.data, info, self._overrides("build_train_loader")
            )
            self.self_training.trainer = proxy(self)
            self.data_loader = self.self_training
        elif self._overrides("build_train_loader"):
            self.data_loader = self.build_train_loader(cfg)
        else:
            self.data_loader = loaders.train_loader(cfg, self.data)
        self.scheduler = self.build_lr_scheduler(cfg, self.optimizer)
        self.checkpointer = PthCheckpointer(model, str(self.folder), trainer=proxy(self))
        self.keep_best = KeepBest(cfg, self.data, info, self.state, self.folder)
        self.keep_best.trainer = proxy(self)
        self.register_hooks(self.build_hooks())

    @classmethod
    def build_model(cls, cfg: DictConfig) -> nn.Module:
        return build(as_fitted(cfg).model)

    @classmethod
    def build_optimizer(cls, cfg: DictConfig, model: nn.Module) -> torch.optim.Optimizer:
        settings = resolved(as_fitted(cfg).optimizer)
        if "params" in settings:  # Detectron2's form.
            return build(settings | {"params": settings["params"] | {"model": model}})
        return build(settings, model=model)

    @classmethod
    def build_lr_scheduler(cls, cfg: DictConfig, optimizer: torch.optim.Optimizer) -> LRScheduler:
        cfg = as_fitted(cfg)
        return LRMultiplier(optimizer, build(cfg.lr_multiplier), cfg.train.max_iter)

    @classmethod
    def build_train_loader(cls, cfg: DictConfig) -> Iterable[Batch]:
        data = prepare_data(cfg)
        return loaders.train_loader(fit_config(cfg, data), data)

    @classmethod
    def build_test_loader(cls, cfg: DictConfig, dataset_name: str) -> Iterable[Batch]:
        return loaders.test_loader(as_fitted(cfg), dataset_name)

    @classmethod
    def build_evaluator(cls, cfg: DictConfig, dataset_name: str) -> DatasetEvaluator:
        return loaders.evaluator(cfg, dataset_name)

    def build_writers(self) -> list[EventWriter]:
        return [MetricsWriter(self.folder)]

    def build_hooks(self) -> list[HookBase | None]:
        settings = self.cfg.train
        first = comm.is_main_process()
        period = OmegaConf.select(settings, "checkpointer.period")
        run_test = None
        if self._has_own_test(self.cfg):
            tested = loaders.with_test_set(self.cfg, self.data.val, self.data.dataset.classes)
            run_test = RunTest(tested, self.keep_best.is_due)
        return [
            hooks.LRScheduler(),
            self.keep_best,
            self.self_training,
            NoticeMissingLabels(settings.label_checks),
            run_test,
            ShowProgress(settings.log_period) if first else None,
            SaveCheckpoints(self.state, self.folder, settings.checkpoint_minutes, period),
            # Last, as in Detectron2, whose users put their own hooks before the last.
            WriteMetrics(self.build_writers(), settings.log_period) if first else None,
        ]

    @classmethod
    def test(cls, cfg: DictConfig, model: nn.Module, evaluators: Any = None) -> dict[str, Any]:
        """Detectron2's, on the sets that `dataloader.test` names, or else the validation images."""
        return super().test(config_to_test(cfg), model, evaluators)

    @classmethod
    def evaluate(cls, cfg: DictConfig) -> dict[str, Any]:
        """Score `train.init_checkpoint`, or the run's model, as `speckdet eval` does."""
        return score_weights(cfg, cls.build_model, cls.test if cls._has_own_test(cfg) else None)

    @classmethod
    def _overrides(cls, *names: str) -> bool:
        return any(getattr_static(cls, name) is not getattr_static(Trainer, name) for name in names)

    @classmethod
    def _has_own_test(cls, cfg: DictConfig) -> bool:
        """Otherwise it would only repeat the validation."""
        has_evaluator = bool(OmegaConf.select(cfg, "dataloader.evaluator"))
        return has_evaluator or cls._overrides("test", "build_test_loader", "build_evaluator")

    def state_dict(self) -> dict[str, Any]:
        return (
            TrainerBase.state_dict(self)
            | self.state.state_dict()
            | {"hook_states": self.hook_states()}
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Training then goes on after the step that was saved."""
        TrainerBase.load_state_dict(self, state)
        # A file of Detectron2's own trainer, or of an earlier release, holds less.
        self.state.load_state_dict(self.state.state_dict() | {"steps_done": self.iter + 1} | state)
        self.state.restored_hooks = dict(state.get("hook_states", {}))
        self.start_iter = self.state.steps_done

    def hook_states(self) -> dict[str, Any]:
        states = {name: hook.state_dict() for name, hook in named_hooks(self._hooks).items()}
        return {name: state for name, state in states.items() if state}

    def resume_or_load(self, resume: bool = True) -> None:
        refuse_overwrite(self.folder, resume, may_have_logs=True)
        self._resume = resume
        if (self.folder / RUN_RECORD).exists():
            check_same_run(self.folder / RUN_RECORD, self.cfg, self.data)
            self.state.restore(self.folder)
        with warnings.catch_warnings(action="ignore"):  # That the optimizer should step first.
            for _ in range(self.start_iter, self.state.steps_done):
                self.scheduler.step()
        self.start_iter = self.state.steps_done

    def train(self) -> Evaluation | None:
        """Returns the saved model's validation, if there is one."""
        comm.synchronize()
        first = comm.is_main_process()
        record = run_record(self.cfg, self.data)
        with claim(self.folder, record, self._resume) if first else nullcontext():
            comm.synchronize()
            self.take_steps()
            comm.synchronize()
            if not all(comm.all_gather((self.folder / MODEL_NAME).exists())):  # Its hook is gone.
                with self.storage:
                    self.keep_best.keep()
                comm.synchronize()
            return finish(self.cfg, self.data, self.folder, self.keep_best.best, self.build_model)

    def take_steps(self) -> None:
        """The loop with its hooks. `train` also holds the folder, and finishes the model file."""
        keep_freed_memory()
        # A checkpoint has to hold what every other hook has made of its step.
        self._hooks.sort(key=lambda hook: isinstance(hook, SaveCheckpoints))
        for name, hook in named_hooks(self._hooks).items():
            if name in self.state.restored_hooks:
                hook.load_state_dict(self.state.restored_hooks.pop(name))
        self._batches: Any = iter(self.data_loader)
        self._stepper = Stepper(self.state, self.cfg.train, not reads_whole_images(self.cfg))
        precision = str(self.half or torch.float32).removeprefix("torch.")
        logger.info(
            "Training for %s on %s, in %s", counted(self.max_iter, "step"), self.device, precision
        )
        try:
            TrainerBase.train(self, self.start_iter, self.max_iter)
        except FloatingPointError as error:
            saved = checkpoints(self.folder)
            kept = f"The last good checkpoint is {saved[-1]}. " if saved else ""
            step = error.step if isinstance(error, DivergedError) else self.iter
            raise SpeckDetError(
                f"Training diverged at step {step + 1}: {error}. {kept}Start a new run with a "
                "lower optimizer.lr, or with train.clip_grad_norm."
            ) from error
        except RuntimeError as error:  # PyTorch's loader has no class of its own for this.
            if not str(error).startswith("DataLoader worker"):
                raise
            raise SpeckDetError(
                "A loader process ended. If the system killed it for lack of memory, lower "
                "dataloader.train.num_workers. Add --resume to go on."
            ) from error
        finally:
            if isinstance(self._batches, Generator):
                self._batches.close()

    def run_step(self) -> None:
        started = time.perf_counter()
        batch = next(self._batches)
        data_time = time.perf_counter() - started
        if seen := self._held_out.intersection(item.get("file_name") for item in batch):
            raise SpeckDetError(
                f"The loader trains on {min(seen)}, which is held out for validation. Name a "
                "validation set in dataloader.test, or set data.val_split=None."
            )
        batch = fit_for(self.model, batch)
        # Seeded by step, so that a resumed run draws what an unbroken one would.
        seeds = np.random.SeedSequence([self.cfg.train.seed, self.iter])
        torch.manual_seed(int(seeds.generate_state(1)[0]))

        self._stepper.step(batch, self.stop_requested > 0)
        if self._is_time_to_catch_up():
            self.catch_up()
        self.storage.put_scalars(data_time=data_time, time=time.perf_counter() - started)

    def catch_up(self) -> None:
        """Put the latest losses into the event storage. On a GPU they lag by up to 20
        steps, since reading them makes it wait. It raises if the run has diverged.
        """
        others_stop = self._stepper.catch_up()
        alone = comm.get_world_size() == 1
        if others_stop or (alone and self.stop_requested):
            self.stop_agreed = self.stop_requested or signal.SIGTERM

    def _is_time_to_catch_up(self) -> bool:
        """All processes have to give one answer."""
        done = self.state.steps_done
        return (
            self.device.type == "cpu"
            or (self.stop_requested > 0 and comm.get_world_size() == 1)
            or done % self.cfg.train.log_period == 0
            or done % _MOST_LAG == 0
            or done in (self.start_iter + 1, self.max_iter)
            or self.keep_best.is_due()
        )
