"""Crops, or whole images, in batches, in the form that Detectron2's models take."""

import signal
import sys
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from detectron2.utils import comm
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import get_event_storage
from torch.utils.data import DataLoader, Dataset

from speckdet.data.loading.crops import CropSampler
from speckdet.errors import SpeckDetError
from speckdet.imagery.scaling import in_order

Item = dict[str, Any]
Batch = list[Item]
_FOR_SCORING = ("ignored", "stated_areas")


class StepLoader:
    """Batches without end, from the step that the trainer is at. A step always gets the same one.

    `inputs` makes the input at a position in the run.
    """

    def __init__(self, total_batch_size: int, num_workers: int, inputs: Callable[[int], Item]):
        self._steps, self._workers = _Steps(inputs, total_batch_size), num_workers

    def __iter__(self) -> Generator[Batch, None, None]:
        try:
            start = get_event_storage().iter
        except AssertionError:  # No trainer is running.
            start = 0
        loader = DataLoader(
            self._steps,
            batch_size=None,
            sampler=range(start, sys.maxsize),
            num_workers=self._workers,
            worker_init_fn=_leave_signals_to_the_trainer,
            generator=torch.Generator(),  # Else starting the loader draws from the global one.
        )
        stream: Any = iter(loader)
        try:
            for batch in stream:
                if isinstance(batch, SpeckDetError):
                    raise batch
                yield batch
        finally:
            if self._workers:  # They ignore the SIGTERM with which Python would end them at exit.
                stream._shutdown_workers()


class _Steps(Dataset):
    """This process's share of each step's batch."""

    def __init__(self, inputs: Callable[[int], Item], batch_size: int):
        self.inputs, self.batch_size = inputs, batch_size
        self.share = batch_size // comm.get_world_size()
        self.offset = comm.get_rank() * self.share

    def __getitem__(self, step: int) -> Batch | SpeckDetError:
        first = step * self.batch_size + self.offset
        try:
            return [self.inputs(place) for place in range(first, first + self.share)]
        except SpeckDetError as error:
            return error  # Raised in a worker, it would arrive wrapped in a traceback.


def _leave_signals_to_the_trainer(_worker: int) -> None:
    """Ctrl-C reaches the workers too, but the trainer needs them until it has saved."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def crop_input(crops: CropSampler, channel_order: str, position: int) -> Item:
    """Each numeric field of the labels becomes a `gt_` field of the instances."""
    crop = crops(position)
    fields = {
        f"gt_{name}": torch.as_tensor(column)
        for name, column in crop.labels.fields.items()
        if name not in _FOR_SCORING and column.dtype.kind in "biuf"
    }
    boxes = Boxes(torch.as_tensor(crop.labels.boxes, dtype=torch.float32))
    return {
        "image": torch.from_numpy(in_order(crop.pixels, channel_order)).permute(2, 0, 1),
        "instances": Instances(crop.pixels.shape[:2], gt_boxes=boxes, **fields),
    }


class MappedImages:
    """Whole images through a mapper, whose random choices follow from the seed and the position."""

    def __init__(self, images: Sequence[Item], mapper: Callable[[Item], Item | None], seed: int):
        self._images, self._mapper, self._seed = images, mapper, seed
        self._epoch, self._order = -1, np.zeros(0, int)

    def __call__(self, position: int) -> Item:
        epoch, place = divmod(position, len(self._images))
        if epoch != self._epoch:
            order = np.random.default_rng([self._seed, epoch]).permutation(len(self._images))
            self._epoch, self._order = epoch, order
        seed_all_rng(int(np.random.SeedSequence([self._seed, position]).generate_state(1)[0]))
        # A mapper returns None for an image that it passes over.
        for row in np.roll(self._order, -place):
            if item := self._mapper(self._images[row]):
                return item
        raise SpeckDetError("The mapper passes over every image. Check dataloader.train.mapper.")
