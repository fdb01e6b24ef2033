"""Tiles to detections with PyTorch."""

import math
import sys
from typing import Any

import numpy as np
import torch
from detectron2.modeling.poolers import ROIPooler
from detectron2.modeling.proposal_generator import RPN
from torch import nn

from speckdet.modeling.devices import choose_device
from speckdet.modeling.folding import fold_norms
from speckdet.modeling.inputs import same_size_groups
from speckdet.modeling.precision import accelerate, faster_cuda, native_half
from speckdet.structures.detections import Detections

#: A generous guess at what a pixel takes on a GPU, and the most pixels that still make it faster.
_BYTES_PER_PIXEL = 4096
_MOST_PIXELS = 2**24
#: Under 2**31 by more than the last step of a CUDA thread's loop.
_MOST_POOLED = 2**30


class TorchNetwork:
    """It raises MemoryError if its GPU has too little."""

    threads = 0

    def __init__(self, model: nn.Module, device: str = "auto", mixed_precision: bool = True):
        """Takes over `model`, whose norms are folded away."""
        self._device = choose_device(device)
        self._mixed_precision = mixed_precision
        fold_norms(model.eval())
        half = native_half(self._device) if mixed_precision else None
        accelerate(model, self._device, half)
        self.precision = str(half or torch.float32).removeprefix("torch.")
        self.model = model.requires_grad_(False)
        self._most_images = _images_per_pass(model)
        self.on_gpu = self._device.type == "cuda"
        # The papers' models pool over a whole tile, and limit its detections.
        if self.on_gpu and hasattr(model, "detect_normalised"):
            self.large_tile = 2560
        self.batch_pixels = 2**18  # A CPU is fastest on what stays in its cache.
        if self.on_gpu and torch.cuda.is_available():
            free, _ = torch.cuda.mem_get_info(self._device)
            unused = torch.cuda.memory_reserved(self._device) - torch.cuda.memory_allocated(
                self._device
            )
            self.batch_pixels = min((free + unused) // _BYTES_PER_PIXEL, _MOST_PIXELS)

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        try:
            with torch.inference_mode(), faster_cuda(self._mixed_precision, autotune=False):
                return self._run(tiles, threshold)
        except torch.OutOfMemoryError:
            pass  # Its traceback holds the failed pass's tensors until this block is left.
        raise MemoryError

    def _run(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        images = (torch.tensor(np.ascontiguousarray(tile), device=self._device) for tile in tiles)
        inputs = [{"image": x.permute(2, 0, 1), "score_threshold": threshold} for x in images]
        found = []
        for group in same_size_groups(inputs):
            for start in range(0, len(group), self._most_images):
                outputs = self.model(group[start : start + self._most_images])
                found += [output["instances"] for output in outputs]
        # Detectron2's own models take no threshold with an input.
        return [
            Detections.from_instances(instances[(instances.scores >= threshold).nonzero()[:, 0]])
            for instances in found
        ]


def _images_per_pass(model: nn.Module) -> int:
    """torchvision's RoIAlign counts the values of its result in 32 bits. Where there are more, its
    CUDA kernel leaves zeros and reports nothing. At the papers' 3,000 proposals, that is from 58
    images on.
    """
    poolers = [module for module in model.modules() if isinstance(module, ROIPooler)]
    if not poolers:
        return sys.maxsize
    rpn = next((module for module in model.modules() if isinstance(module, RPN)), None)
    if rpn is None:  # Nothing says how many proposals there may be.
        return 1
    backbone: Any = model.backbone
    channels = max(shape.channels for shape in backbone.output_shape().values())
    cells = max(math.prod(pooler.output_size) for pooler in poolers)
    return max(1, _MOST_POOLED // (rpn.post_nms_topk[False] * channels * cells))
