"""Device, precision and memory, and folding norms away for inference."""

import ctypes
import logging
import os
import platform
import warnings
from pathlib import Path
from typing import Any

import torch
from detectron2.layers import Conv2d, FrozenBatchNorm2d
from torch import nn

from speckdet.errors import SpeckDetError

logger = logging.getLogger(__name__)
warnings.filterwarnings("ignore", "torch.meshgrid")  # from Detectron2's anchors


def choose_device(name: str = "auto") -> torch.device:
    """Under torchrun, each process has a GPU of its own, unless `name` gives a number."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu" and gpu_is_visible():
            logger.warning(
                "This machine has an NVIDIA GPU, but this build of torch (%s) can't use it, so the "
                "CPU will do the work. Install the CUDA builds of pytorch and detectron2.",
                torch.__version__,
            )
    kind, _, number = name.partition(":")
    usable = kind == "cuda" and (number or "0") in map(str, range(torch.cuda.device_count()))
    if name != "cpu" and not usable:
        raise SpeckDetError(f"The device {name} is not available. Use auto, cpu or a present GPU.")
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    return torch.device(name)


def gpu_is_visible() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(Path("/dev").glob("nvidia[0-9]*"))


def native_half(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the hardware computes in itself. Emulation is slower than float32."""
    if device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else None
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def accelerate(model: nn.Module, device: torch.device, half: torch.dtype | None) -> None:
    """Move a model to `device` in its fastest layout, and run its `backbone` in the type `half`.

    The heads stay in float32: Detectron2's RoIAlign casts boxes to the features' type, and bfloat16
    rounds a coordinate past 512 to a multiple of 4 px, which is a whole object here.
    """
    # In float32 on a CPU, a wide convolution's weight gradient takes four times as long
    # channels-last. All else is faster that way.
    wide = any(isinstance(m, nn.Conv2d) and m.out_channels >= 256 for m in model.modules())
    slow = wide and model.training and device.type == "cpu" and half is None
    layout = torch.contiguous_format if slow else torch.channels_last
    model.to(device, memory_format=layout)  # type: ignore[call-overload]
    backbone = model.get_submodule("backbone")
    plain = backbone.forward

    def forward(images: torch.Tensor) -> dict[str, torch.Tensor]:
        with torch.autocast(device.type, half, enabled=half is not None):
            features = plain(images.contiguous(memory_format=layout))
        return {name: feature.float() for name, feature in features.items()}

    backbone.forward = forward


def keep_freed_memory() -> None:
    """Have glibc reuse a step's tensors. It would hand them back to the system, and fault their
    pages in again in the next step, which takes a tenth of a preset's time on a CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**25)  # the most that it accepts


@torch.no_grad()
def fold_norms(model: nn.Module) -> None:
    """Merge each batch norm into the convolution that owns it. The model can no longer train."""
    for conv in list(model.modules()):
        if isinstance(conv, Conv2d) and isinstance(conv.norm, nn.BatchNorm2d | FrozenBatchNorm2d):
            norm: Any = conv.norm
            conv.norm = None
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            bias = 0 if conv.bias is None else conv.bias
            conv.weight = nn.Parameter(conv.weight * gain[:, None, None, None])
            conv.bias = nn.Parameter(norm.bias + (bias - norm.running_mean) * gain)
