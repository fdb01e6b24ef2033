"""Crops, or whole images, in batches, in the form that Detectron2's models take."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, count
from typing import Any, Protocol

import numpy as np
import torch
from detectron2.utils import comm
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import get_event_storage

from speckdet.errors import SpeckDetError
from speckdet.loading.crops import CropSampler
from speckdet.loading.packing import Packed, pack, unpack
from speckdet.loading.shared_memory import shared_bytes
from speckdet.loading.workers import AHEAD, in_workers
from speckdet.modeling.transfer import Transfer
from speckdet.threads import read_ahead

Item = dict[str, Any]
Batch = list[Item]
Batches = Generator[Batch, None, None]
#: From a step to the positions in the run that this process's share of its batch has.
Positions = Callable[[int], range]


class Source(Protocol):
    def batches(self, positions: Positions, start: int, workers: int) -> Batches: ...


class StepLoader:
    """Batches without end, from the step that the trainer is at. A step always gets the same
    one.
    """

    def __init__(self, total_batch_size: int, num_workers: int, source: Source):
        self._size = total_batch_size
        self._workers = num_workers
        self._source = source
        self._share = total_batch_size // comm.get_world_size()
        self._offset = comm.get_rank() * self._share

    def __iter__(self) -> Batches:
        try:
            start = get_event_storage().iter
        except AssertionError:  # No trainer is running.
            start = 0
        yield from self._source.batches(self._positions, start, self._workers)

    def _positions(self, step: int) -> range:
        first = step * self._size + self._offset
        return range(first, first + self._share)


class Crops:
    """Workers write their pixels into memory that they share with the trainer. For a GPU, a thread
    then pins each batch and copies it there, ahead of its step.
    """

    def __init__(self, crops: CropSampler, channel_order: str, device: torch.device):
        self._crops = crops
        self._order = channel_order
        self._device = device

    def batches(self, positions: Positions, start: int, workers: int) -> Batches:
        crops = self._crops
        transfer = Transfer(self._device)
        crops.images.reserve(with_other_processes=comm.get_world_size() > 1)
        dtype = np.dtype(np.uint8 if crops.has_8_bits else np.int16)
        size = len(positions(0)) * crops.size**2 * crops.images.views[0].scaling.channels
        slots = [
            shared_bytes(size * dtype.itemsize).view(dtype) for _ in range(AHEAD * workers or 1)
        ]

        def make(step: int) -> Packed:
            return pack(map(crops, positions(step)), self._order, slots[step % len(slots)])

        def send(step: int, packed: Packed) -> tuple[Packed, Any]:
            pixels = slots[step % len(slots)][: packed.size]
            return packed, transfer.start([pixels, *packed.columns.values()])

        with closing(in_workers(make, start, workers)) as made:
            sent: Iterator[Any] = map(send, count(start), made)
            first = next(sent)  # The workers are forked before there is another thread.
            # Without workers, that thread would read scenes that validation reads too.
            with closing(read_ahead(sent, 2 if transfer.overlaps and workers else 0)) as rest:
                for packed, moving in chain([first], rest):
                    pixels, *columns = transfer.finish(moving)
                    yield unpack(packed, pixels, dict(zip(packed.columns, columns)))


class MappedImages:
    """Whole images through a mapper, whose random choices follow from the seed and the position."""

    def __init__(self, images: Sequence[Item], mapper: Callable[[Item], Item | None], seed: int):
        self._images = images
        self._mapper = mapper
        self._seed = seed
        self._epoch = -1
        self._order = np.zeros(0, int)

    def batches(self, positions: Positions, start: int, workers: int) -> Batches:
        return in_workers(lambda step: list(map(self, positions(step))), start, workers)

    def __call__(self, position: int) -> Item:
        epoch, place = divmod(position, len(self._images))
        if epoch != self._epoch:
            order = np.random.default_rng([self._seed, epoch]).permutation(len(self._images))
            self._epoch = epoch
            self._order = order
        seed_all_rng(int(np.random.SeedSequence([self._seed, position]).generate_state(1)[0]))
        # A mapper returns None for an image that it passes over.
        for row in np.roll(self._order, -place):
            if item := self._mapper(self._images[row]):
                return item
        raise SpeckDetError("The mapper passes over every image. Check dataloader.train.mapper.")
