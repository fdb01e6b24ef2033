"""Folding batch norms away, for inference."""

from typing import Any

import torch
from detectron2.layers import Conv2d, FrozenBatchNorm2d
from torch import nn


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
