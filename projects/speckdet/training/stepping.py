"""One training step: passes that fit the device's memory, and losses that are read back seldom."""

import logging
import math
from contextlib import nullcontext

import torch
from detectron2.engine import create_ddp_model
from detectron2.utils import comm
from omegaconf import DictConfig
from torch import nn

from speckdet.errors import SpeckDetError
from speckdet.loading.batches import Batch
from speckdet.modeling.deferred_metrics import Measured, deferring, read_back, record
from speckdet.modeling.precision import faster_cuda
from speckdet.training.checkpoint import TrainingState
from speckdet.training.graphed_step import GraphedStep, can_be_graphed

logger = logging.getLogger(__name__)

#: For a batch of more pixels, tuning cuDNN takes half a minute, and several times a step's memory.
_MOST_TUNED = 2**20


class DivergedError(FloatingPointError):
    def __init__(self, step: int, names: list[str]):
        super().__init__(f"{', '.join(names)} is no longer finite")
        self.step = step


class Stepper:
    """`settings` are the config's `train`. With `fixed_shapes`, all batches have about one size."""

    def __init__(self, state: TrainingState, settings: DictConfig, fixed_shapes: bool):
        self._state = state
        self._settings = settings
        options = {"broadcast_buffers": False, **settings.get("ddp", {}), "device_ids": None}
        self._network = create_ddp_model(state.model, **options)
        self._fixed_shapes = fixed_shapes
        self._graphed = None
        if fixed_shapes and can_be_graphed(state, settings):
            self._graphed = GraphedStep(state, self._whole_step)
        self._unread: list[Measured] = []
        self._stop: torch.Tensor | None = None

    def step(self, batch: Batch, wants_to_stop: bool) -> None:
        """A request to stop travels to the other processes with the losses."""
        with deferring(self._unread):
            losses = self._graphed(batch) if self._graphed else None
            if losses is None:
                self._graphed = None
                losses = self._within_memory(batch)
                self._update_weights(self._state.steps_done)
            message = torch.stack(list(losses.values()))
            if (world := comm.get_world_size()) > 1:
                message = torch.cat([message, message.new_full((1,), wants_to_stop)])
                torch.distributed.all_reduce(message)
                message, self._stop = message[:-1] / world, message[-1]
            record(dict(zip(losses, message)) | {"total_loss": message.sum()})
        self._state.steps_done += 1

    def catch_up(self) -> bool:
        """Store what was measured since the last call. Returns whether another process wants to
        stop.
        """
        if self._unread:
            rows = read_back(self._unread)
            self._unread = []
            for step, row in rows:
                if not math.isfinite(row.pop("total_loss", 0)):
                    raise DivergedError(step, [n for n, v in row.items() if not math.isfinite(v)])
        return self._stop is not None and bool(self._stop)

    def _whole_step(self, batch: Batch, steps_done: torch.Tensor) -> dict[str, torch.Tensor]:
        losses = self._backpropagate(batch, parts=1)
        self._update_weights(steps_done)
        return losses

    def _within_memory(self, batch: Batch) -> dict[str, torch.Tensor]:
        while True:
            parts = self._settings.accumulate
            try:
                return self._backpropagate(batch, parts)
            except torch.OutOfMemoryError:
                pass  # Its traceback holds the failed pass's tensors until this block is left.
            more = next((n for n in range(parts + 1, len(batch) + 1) if len(batch) % n == 0), None)
            if more is None:
                raise SpeckDetError(
                    "The GPU is out of memory even for one image at a time. Free it of other work, "
                    "or start a new run with a smaller dataloader.crops.size."
                )
            if comm.get_world_size() > 1:  # The others are inside a pass, and can't be called back.
                raise SpeckDetError(
                    f"The GPU is out of memory. Add train.accumulate={more} --resume."
                )
            logger.warning(
                "The GPU is out of memory, so each batch is now taken in %d parts "
                "(train.accumulate).",
                more,
            )
            self._settings.accumulate = more

    def _backpropagate(self, batch: Batch, parts: int) -> dict[str, torch.Tensor]:
        self._state.optimizer.zero_grad()
        size = len(batch) // parts
        autotune = self._fixed_shapes and size * batch[0]["image"][0].numel() <= _MOST_TUNED
        totals: dict[str, torch.Tensor] = {}
        for part in range(parts):
            defer = self._network is not self._state.model and part < parts - 1
            with (
                self._network.no_sync() if defer else nullcontext(),
                faster_cuda(self._settings.mixed_precision, autotune),
            ):
                losses = self._network(batch[part * size : (part + 1) * size])
                self._state.scaler.scale(torch.stack([*losses.values()]).sum() / parts).backward()
            for name, loss in losses.items():
                totals[name] = totals.get(name, 0) + loss.detach() / parts
        return totals

    def _update_weights(self, steps_done: int | torch.Tensor) -> None:
        state = self._state
        limit = self._settings.clip_grad_norm
        if limit:
            state.scaler.unscale_(state.optimizer)
            nn.utils.clip_grad_norm_(state.model.parameters(), limit, foreach=True)
        state.scaler.step(state.optimizer)
        state.scaler.update()
        if state.average:
            state.average.update(steps_done)
