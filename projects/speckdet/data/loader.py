"""Crops in batches, in the form that Detectron2's models take."""

import signal
from typing import Any

import torch
from detectron2.structures import Boxes, Instances
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from speckdet.data.crops import Crop, CropSampler

Batch = list[dict[str, Any]]


class _Steps(Dataset):
    """This process's share of each step's batch."""

    def __init__(self, crops: CropSampler, batch_size: int):
        self.crops, self.batch_size = crops, batch_size
        self.share = batch_size // comm.get_world_size()
        self.offset = comm.get_rank() * self.share

    def __getitem__(self, step: int) -> list[Crop]:
        first = step * self.batch_size + self.offset
        return [self.crops(position) for position in range(first, first + self.share)]


def build_loader(crops: CropSampler, batch_size: int, steps: range, workers: int) -> DataLoader:
    return DataLoader(
        _Steps(crops, batch_size),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        collate_fn=model_inputs,
        worker_init_fn=_leave_signals_to_the_trainer,
        generator=torch.Generator(),  # Else starting the loader draws from the global one.
    )


def _leave_signals_to_the_trainer(_worker: int) -> None:
    """Ctrl-C reaches the workers too, but the trainer needs them until it has saved."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def model_inputs(crops: list[Crop]) -> Batch:
    return [
        {
            "image": torch.from_numpy(crop.pixels).permute(2, 0, 1),
            "instances": Instances(
                crop.pixels.shape[:2],
                gt_boxes=Boxes(torch.as_tensor(crop.boxes, dtype=torch.float32)),
                gt_classes=torch.as_tensor(crop.classes),
            ),
        }
        for crop in crops
    ]
