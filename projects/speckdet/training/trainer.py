"""Detectron2's `DefaultTrainer`, for a LazyConfig and for any device."""

import logging
import math
import signal
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.engine import DefaultTrainer, HookBase, TrainerBase
from detectron2.utils import comm
from omegaconf import DictConfig
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from speckdet.config.building import build
from speckdet.data.loading.batches import Batch, batches
from speckdet.errors import SpeckDetError
from speckdet.modeling.devices import choose_device, keep_freed_memory
from speckdet.modeling.precision import accelerate, native_half
from speckdet.training.average import WeightAverage
from speckdet.training.checkpoint import TrainingState, checkpoints
from speckdet.training.hooks import KeepBest, SaveCheckpoints
from speckdet.training.metrics import MetricsWriter
from speckdet.training.plan import Plan
from speckdet.training.pretrained import fine_tune, load_imagenet

logger = logging.getLogger(__name__)


class Trainer(DefaultTrainer):
    def __init__(self, plan: Plan):
        TrainerBase.__init__(self)  # DefaultTrainer's own constructor reads a yacs config.
        self.plan, self.cfg = plan, plan.cfg
        settings = self.cfg.train
        self.folder, self.max_iter = Path(settings.output_dir), settings.max_iter
        self.device = choose_device(settings.device)
        half = native_half(self.device) if settings.mixed_precision else None
        #: The signal that this process got, and the one that all processes have heard of.
        self.stop_requested = self.stop_agreed = 0

        torch.manual_seed(settings.seed)
        model = self.build_model(self.cfg)
        if not checkpoints(self.folder):
            if settings.init_checkpoint:
                fine_tune(model, plan.info, settings.init_checkpoint)
            elif settings.backbone_weights:
                load_imagenet(model, settings.backbone_weights)
        self.half = accelerate(model.train(), self.device, half)
        self.state = TrainingState(
            model,
            self.build_optimizer(self.cfg, model),
            WeightAverage(model, settings.average_share) if settings.average_share else None,
            torch.amp.GradScaler(self.device.type, enabled=self.half == torch.float16),
        )
        # DefaultTrainer's `model` and `optimizer` are properties that read from `_trainer`.
        self._trainer = self.state
        self._base_rates = [group["lr"] for group in self.optimizer.param_groups]
        self._multiplier = build(self.cfg.lr_multiplier)
        self.keep_best = KeepBest(plan, self.state, self.folder)
        self.register_hooks(self.build_hooks())

    @classmethod
    def build_model(cls, cfg: DictConfig) -> nn.Module:
        return build(cfg.model)

    @classmethod
    def build_optimizer(cls, cfg: DictConfig, model: nn.Module) -> torch.optim.Optimizer:
        return build(cfg.optimizer, model=model)

    def build_hooks(self) -> list[HookBase | None]:
        settings = self.cfg.train
        return [
            self.keep_best,
            MetricsWriter(self.folder, settings.log_period) if comm.is_main_process() else None,
            SaveCheckpoints(self.state, self.folder, settings.checkpoint_minutes),
        ]

    def resume_or_load(self, resume: bool = True) -> None:
        if resume:
            self.state.restore(self.folder)
        self.start_iter = self.state.steps_done

    def train(self) -> None:
        keep_freed_memory()
        loader, steps = self.cfg.dataloader, range(self.start_iter, self.max_iter)
        workers = 4 * (self.device.type == "cuda") if loader.workers is None else loader.workers
        self._batches = batches(self.plan.crops, loader.batch_size, steps, workers)
        self._network: Any = self.model
        if comm.get_world_size() > 1:
            self._network = DistributedDataParallel(self.model, broadcast_buffers=False)
        precision = str(self.half or torch.float32).removeprefix("torch.")
        logger.info("Training for %d steps on %s, in %s", self.max_iter, self.device, precision)
        try:
            TrainerBase.train(self, self.start_iter, self.max_iter)
        except FloatingPointError as error:
            saved = checkpoints(self.folder)
            kept = f"The last good checkpoint is {saved[-1]}. " if saved else ""
            raise SpeckDetError(
                f"Training diverged at step {self.iter + 1}: {error}. {kept}Start a new run with a "
                f"lower optimizer.lr than {self._base_rates[0]:g}, or with train.clip_grad_norm."
            ) from error
        except torch.OutOfMemoryError as error:
            raise SpeckDetError(
                "The GPU is out of memory. Double train.accumulate, which keeps the batch size, "
                "and add --resume."
            ) from error
        finally:
            self._batches.close()

    def run_step(self) -> None:
        started = time.perf_counter()
        batch = next(self._batches)
        data_time = time.perf_counter() - started
        # Seeded by step, so that a resumed run draws what an unbroken one would.
        seeds = np.random.SeedSequence([self.cfg.train.seed, self.iter])
        torch.manual_seed(int(seeds.generate_state(1)[0]))

        self.optimizer.zero_grad()
        losses = self._share(self._backpropagate(batch))
        if not math.isfinite(sum(losses.values())):
            bad = ", ".join(name for name, value in losses.items() if not math.isfinite(value))
            raise FloatingPointError(f"{bad} is no longer finite")
        self._update_weights()
        self.storage.put_scalars(
            **losses,
            total_loss=sum(losses.values()),
            lr=self.optimizer.param_groups[0]["lr"],
            data_time=data_time,
            time=time.perf_counter() - started,
        )

    def _backpropagate(self, batch: Batch) -> dict[str, torch.Tensor]:
        parts = self.cfg.train.accumulate
        size = len(batch) // parts
        totals: dict[str, torch.Tensor] = {}
        for part in range(parts):
            defer = isinstance(self._network, DistributedDataParallel) and part < parts - 1
            with self._network.no_sync() if defer else nullcontext():
                losses = self._network(batch[part * size : (part + 1) * size])
                self.state.scaler.scale(sum(losses.values()) / parts).backward()
            for name, loss in losses.items():
                totals[name] = totals.get(name, 0) + loss.detach() / parts
        return totals

    def _share(self, losses: dict[str, torch.Tensor]) -> dict[str, float]:
        """Mean losses over all processes. A request to stop travels in the same message."""
        message = torch.stack([*losses.values(), torch.tensor(0.0, device=self.device)])
        message[-1] = float(self.stop_requested > 0)
        if comm.get_world_size() > 1:
            torch.distributed.all_reduce(message)
        *means, stop = (message / comm.get_world_size()).tolist()
        self.stop_agreed = (self.stop_requested or signal.SIGTERM) if stop else 0
        return dict(zip(losses, means))

    def _update_weights(self) -> None:
        state, limit = self.state, self.cfg.train.clip_grad_norm
        multiplier = self._multiplier(self.iter / self.max_iter)
        for group, rate in zip(self.optimizer.param_groups, self._base_rates):
            group["lr"] = rate * multiplier
        if limit:
            state.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.model.parameters(), limit, foreach=True)
        state.scaler.step(self.optimizer)
        state.scaler.update()
        if state.average:
            state.average.update(self.iter)
        state.steps_done = self.iter + 1
