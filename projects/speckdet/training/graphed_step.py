"""A whole training step as one CUDA graph, which spares a small network its thousand launches.

A graph repeats the same operations on the same memory. So each batch is copied into tensors that
stay, and what changes from step to step, such as the learning rate, is a tensor too.
"""

import logging
from collections.abc import Callable
from typing import Any

import torch
from detectron2.structures import Instances
from detectron2.utils import comm
from omegaconf import DictConfig

from speckdet.loading.batches import Batch
from speckdet.training.checkpoint import TrainingState
from speckdet.training.muon import Muon

logger = logging.getLogger(__name__)

Losses = dict[str, torch.Tensor]
#: Takes a batch and the number of steps done, and updates the weights.
Step = Callable[[Batch, Any], Losses]
#: Steps that run plainly first, in which the optimizer makes its state and cuDNN tunes itself.
_WARM_UP = 3
#: By the length of a row: a point, a box and an oriented box that lie far off any crop.
_FAR_OFF = {2: [-999, -999], 4: [-999, -999, -990, -990], 5: [-999, -999, 9, 9, 0]}


def can_be_graphed(state: TrainingState, settings: DictConfig) -> bool:
    """A model has a fixed step if it runs the same operations for every batch of one shape, and
    gives no weight to objects that lie far off the image.
    """
    return (
        settings.cuda_graph
        and getattr(state.model, "has_fixed_step", False)
        and has_graphs(next(state.model.parameters()).device)
        and type(state.optimizer) is Muon
        and not state.scaler.is_enabled()
        and settings.accumulate == comm.get_world_size() == 1
    )


def has_graphs(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_available()


def warm_up(work: Callable[[], None], device: torch.device) -> None:
    """PyTorch wants that done on a stream of its own."""
    main = torch.cuda.current_stream(device)
    side = torch.cuda.Stream(device)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        work()
    main.wait_stream(side)


def capture(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Records the work without doing it, and returns what does it."""
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream(device)
    # The first puts the stream back even after a failure. The loader's thread goes on copying.
    with (
        torch.cuda.stream(torch.cuda.current_stream(device)),
        torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
    ):
        work()
    return graph.replay


class GraphedStep:
    def __init__(self, state: TrainingState, step: Step):
        self._state = state
        self._step = step
        self._modules = list(state.model.modules())
        self._parameters = list(state.model.parameters())
        self._device = self._parameters[0].device
        self._rates = [torch.zeros((), device=self._device) for _ in state.optimizer.param_groups]
        self._steps_done = torch.zeros((), device=self._device)
        self._batch: _PaddedBatch | None = None
        self._form: list[Any] = []
        self._steps_taken = 0
        self._replay: Callable[[], None] | None = None
        self._losses: Losses = {}

    def __call__(self, batch: Batch) -> Losses | None:
        """None if it fails. The step is then still to be taken."""
        try:
            self._take(batch)
        except Exception as error:  # Any that is not the graph's comes again in the plain step.
            logger.warning(
                "A step can't run as one CUDA graph here, so training goes on without: %s",
                str(error).partition("\n")[0],
            )
            return None
        return self._losses

    def _take(self, batch: Batch) -> None:
        # A hook may freeze a layer.
        form = [
            batch[0]["image"].shape,
            *(module.training for module in self._modules),
            *(parameter.requires_grad for parameter in self._parameters),
        ]
        most = max(len(item["instances"]) for item in batch)
        if form != self._form:
            self._steps_taken = 0
        if self._batch is None or form != self._form or most > self._batch.room:
            self._batch = _PaddedBatch(batch, room=2 * most + 8)
            self._form = form
            self._replay = None
        self._batch.fill(batch)
        for rate, group in zip(self._rates, self._state.optimizer.param_groups):
            rate.fill_(group["lr"])
        self._steps_done.fill_(self._state.steps_done)
        self._steps_taken += 1
        if self._steps_taken <= _WARM_UP:
            warm_up(self._work, self._device)
        else:
            self._replay = self._replay or capture(self._work, self._device)
            self._replay()

    def _work(self) -> None:
        assert self._batch
        groups = self._state.optimizer.param_groups
        settings = [{key: group[key] for key in ("lr", "capturable")} for group in groups]
        for group, rate in zip(groups, self._rates):
            group.update(lr=rate, capturable=True)
        try:
            self._losses = self._step(self._batch.items, self._steps_done)
        finally:  # The scheduler and checkpoints get them as they were.
            for group, before in zip(groups, settings):
                group.update(before)


class _PaddedBatch:
    """Images of one size, each with `room` objects, of which the spare ones lie far off."""

    def __init__(self, like: Batch, room: int):
        self.room = room
        self._images = torch.stack([item["image"].permute(1, 2, 0) for item in like])
        self._padding = {}
        self._columns = {}
        fields: list[dict[str, Any]] = [{} for _ in like]
        for name, field in like[0]["instances"].get_fields().items():
            rows = _tensor_of(field)
            padding = self._padding[name] = rows.new_zeros(room, *rows.shape[1:])
            if name in ("gt_boxes", "gt_points"):
                padding += rows.new_tensor(_FAR_OFF[rows.shape[1]])
            self._columns[name] = torch.cat([padding] * len(like))
            for of_image, part in zip(fields, self._columns[name].split(room)):
                of_image[name] = part if rows is field else type(field)(part)
        self.items = [
            {"image": image.permute(2, 0, 1), "instances": Instances(image.shape[:2], **of_image)}
            for image, of_image in zip(self._images, fields)
        ]

    def fill(self, batch: Batch) -> None:
        self._images.copy_(torch.stack([item["image"].permute(1, 2, 0) for item in batch]))
        for name, padding in self._padding.items():
            parts = []
            for item in batch:
                rows = _tensor_of(item["instances"].get(name))
                parts += [rows, padding[len(rows) :]]
            self._columns[name].copy_(torch.cat(parts))


def _tensor_of(field: Any) -> torch.Tensor:
    return field if isinstance(field, torch.Tensor) else field.tensor
