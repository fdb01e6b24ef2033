"""Crops in batches, in the form that Detectron2's models take."""

import signal
from collections.abc import Generator
from typing import Any

import torch
from detectron2.structures import Boxes, Instances
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from speckdet.data.loading.crops import CropSampler
from speckdet.data.loading.cutting import Crop
from speckdet.errors import SpeckDetError

Batch = list[dict[str, Any]]
_FOR_SCORING = ("ignored", "stated_areas")


class _Steps(Dataset):
    """This process's share of each step's batch."""

    def __init__(self, crops: CropSampler, batch_size: int):
        self.crops, self.batch_size = crops, batch_size
        self.share = batch_size // comm.get_world_size()
        self.offset = comm.get_rank() * self.share

    def __getitem__(self, step: int) -> Batch | SpeckDetError:
        first = step * self.batch_size + self.offset
        try:
            return model_inputs([self.crops(place) for place in range(first, first + self.share)])
        except SpeckDetError as error:
            return error  # Raised in a worker, it would arrive wrapped in a traceback.


def batches(
    crops: CropSampler, batch_size: int, steps: range, workers: int
) -> Generator[Batch, None, None]:
    loader = DataLoader(
        _Steps(crops, batch_size),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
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
        if workers:  # They ignore the SIGTERM with which Python would end them at exit.
            stream._shutdown_workers()


def _leave_signals_to_the_trainer(_worker: int) -> None:
    """Ctrl-C reaches the workers too, but the trainer needs them until it has saved."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def model_inputs(crops: list[Crop]) -> Batch:
    """Each numeric field of the labels becomes a `gt_` field of the instances."""
    return [
        {
            "image": torch.from_numpy(crop.pixels).permute(2, 0, 1),
            "instances": Instances(
                crop.pixels.shape[:2],
                gt_boxes=Boxes(torch.as_tensor(crop.labels.boxes, dtype=torch.float32)),
                **{
                    f"gt_{name}": torch.as_tensor(column)
                    for name, column in crop.labels.fields.items()
                    if name not in _FOR_SCORING and column.dtype.kind in "biuf"
                },
            ),
        }
        for crop in crops
    ]
