"""What this machine and this install have, found out without importing torch."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

#: What only the training install has.
TRAINING_MODULES = ("torch", "torchvision", "detectron2", "omegaconf", "fvcore")
TRAINING_INSTALL = (
    "needs the training install, with PyTorch and Detectron2. In a clone of SpeckDet, run `make` "
    "and use .conda/bin/speckdet; docs/install.md has other ways."
)


def has_training_install() -> bool:
    return all(map(find_spec, TRAINING_MODULES))


def gpu_is_visible() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and (
        any(Path("/dev").glob("nvidia[0-9]*")) or bool(shutil.which("nvidia-smi"))
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cores() -> int:
    """Those for this process's own threads. OMP_NUM_THREADS, which torchrun sets, limits them."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(usable_cores(), int(limit)) if limit.isdecimal() and int(limit) else usable_cores()


def launched() -> bool:
    """Whether torchrun started this process as one of several."""
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def place_in_group() -> tuple[int, int]:
    """This process's rank, and how many there are, once they have joined up."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def from_all_processes(value: T) -> list[T]:
    if place_in_group()[1] == 1:
        return [value]
    from detectron2.utils import comm

    return comm.all_gather(value)
