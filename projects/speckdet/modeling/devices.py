"""Choosing a device, and setting up its memory."""

import ctypes
import logging
import os
import platform
import warnings

import torch

from speckdet.errors import SpeckDetError
from speckdet.machine import gpu_is_visible

logger = logging.getLogger(__name__)
warnings.filterwarnings("ignore", "torch.meshgrid")  # from Detectron2's anchors


def choose_device(name: str = "auto") -> torch.device:
    """Under torchrun, each process has a GPU of its own, unless `name` gives a number."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu" and gpu_is_visible():
            logger.warning(
                "This machine has an NVIDIA GPU, but this build of torch (%s) can't use it, so the "
                "CPU will do the work. `make DEVICE=cuda` installs the CUDA builds.",
                torch.__version__,
            )
    kind, _, number = name.partition(":")
    usable = kind == "cuda" and (number or "0") in map(str, range(torch.cuda.device_count()))
    if name != "cpu" and not usable:
        raise SpeckDetError(
            f"The device {name} is not available. Set --device or train.device to auto, cpu or a "
            f"present GPU."
        )
    if number and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
        raise SpeckDetError(
            f"Each process needs a GPU of its own, so the device can't be {name}. Use cuda, and "
            "choose GPUs with CUDA_VISIBLE_DEVICES."
        )
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    return torch.device(name)


def keep_freed_memory() -> None:
    """Have glibc reuse a step's tensors. It would hand them back to the system, and fault their
    pages in again in the next step, which takes a tenth of a preset's time on a CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1
        mmap_threshold = -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**25)  # the most that it accepts
