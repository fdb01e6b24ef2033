"""Mixed precision and memory layout, for any Detectron2 model."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

#: These report the capability of cards with tensor cores, have none, and give NaN in float16.
_NO_FLOAT16 = re.compile(r"GTX 16\d\d|\bT\d{3,4}\b|MX ?[45]50|CMP 30HX")
_HANDLES: WeakKeyDictionary[nn.Module, tuple[Any, ...]] = WeakKeyDictionary()


def native_half(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the hardware computes in itself. Emulation is slower than float32."""
    if device.type == "cuda":
        major, minor = torch.cuda.get_device_capability(device)
        if (major, minor) == (7, 5) and _NO_FLOAT16.search(torch.cuda.get_device_name(device)):
            return None
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else None
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def accelerate(
    model: nn.Module, device: torch.device, half: torch.dtype | None
) -> torch.dtype | None:
    """Move a model to `device` in its fastest layout, and run its `backbone` in the type `half`.

    The heads stay in float32: Detectron2's RoIAlign casts boxes to the features' type, and bfloat16
    rounds a coordinate past 512 to a multiple of 4 px, which is a whole object here.

    Returns the 16-bit type that is used, if any.
    """
    convs = [module for module in model.modules() if isinstance(module, nn.Conv2d)]
    trains_on_cpu = model.training and device.type == "cpu"
    # In bfloat16, oneDNN gives garbage as a dilated depthwise convolution's weight gradient.
    if trains_on_cpu and any(conv.groups > 1 and max(conv.dilation) > 1 for conv in convs):
        half = None
    # In float32 on a CPU, a wide convolution's weight gradient takes four times as long
    # channels-last. All else is faster that way.
    slow = trains_on_cpu and half is None and any(conv.out_channels >= 256 for conv in convs)
    layout = torch.contiguous_format if slow else torch.channels_last
    model.to(device, memory_format=layout)  # type: ignore[call-overload]
    backbone = model.get_submodule("backbone")
    hooks = _BackboneHooks(device.type, half, layout)
    for handle in _HANDLES.pop(backbone, ()):  # Two pairs would leave autocast on for the heads.
        handle.remove()
    _HANDLES[backbone] = (
        backbone.register_forward_pre_hook(hooks.before),
        backbone.register_forward_hook(hooks.after, always_call=True),
    )
    return half


@contextmanager
def faster_cuda(tf32: bool, autotune: bool) -> Iterator[None]:
    """For forward and backward passes. Muon's step needs all of float32's digits, so it is outside.

    Args:
        autotune: Have cuDNN time its ways for each new shape, which pays only if shapes repeat.
    """
    matmul = torch.backends.cuda.matmul
    cudnn = torch.backends.cudnn
    before = matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark
    matmul.allow_tf32 = tf32
    cudnn.allow_tf32 = tf32
    cudnn.benchmark = autotune
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark = before


class _BackboneHooks:
    def __init__(self, device_type: str, half: torch.dtype | None, layout: torch.memory_format):
        self._device_type = device_type
        self._half = half
        self._layout = layout
        #: By thread, since each has its own autocast state.
        self._entered: dict[int, torch.autocast] = {}

    def before(self, _: nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        self._leave()  # Ctrl-C skips `after`.
        context = torch.autocast(self._device_type, self._half, enabled=self._half is not None)
        self._entered[get_ident()] = context.__enter__()
        return tuple(x.contiguous(memory_format=self._layout) for x in inputs[:1]) + inputs[1:]

    def after(self, _: nn.Module, _inputs: object, features: Any) -> Any:
        """`features` is None if the backbone raised."""
        self._leave()
        return tree_map_only(torch.Tensor, torch.Tensor.float, features)

    def _leave(self) -> None:
        if context := self._entered.pop(get_ident(), None):
            context.__exit__(None, None, None)
