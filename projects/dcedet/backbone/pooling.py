"""The global pooling of GSCEM-S and GLFFM, and its local form for images larger than training's."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional as F

Gate = Callable[[torch.Tensor], torch.Tensor]
#: The side of a local window, in blocks.
SPAN = 11
#: A window is pooled down and then across, as kernel and padding.
_PASSES = [((SPAN, 1), (SPAN // 2, 0)), ((1, SPAN), (0, SPAN // 2))]


class GlobalGate(nn.Module):
    """Turns a map's mean or maximum into a gate that broadcasts over the (N, C, H, W) map.

    A model trained on small crops has never seen the mean or the maximum of a whole tile. So with
    `block` set, inference pools over a window around each block of that many cells, and the size of
    the tile hardly matters. A map no larger than a window is still pooled whole.
    """

    def __init__(self) -> None:
        super().__init__()
        self.block: int | None = None

    def forward(
        self, features: torch.Tensor, mean_gate: Gate, max_gate: Gate | None = None
    ) -> torch.Tensor:
        block = self.block
        if self.training or block is None:
            gates = mean_gate(features.mean(dim=(2, 3), keepdim=True)).sigmoid()
            if max_gate is not None:
                gates = gates + max_gate(features.amax(dim=(2, 3), keepdim=True)).sigmoid()
            return gates

        means = F.avg_pool2d(features, block, ceil_mode=True, count_include_pad=False)
        for kernel, padding in _PASSES:
            means = F.avg_pool2d(means, kernel, 1, padding, count_include_pad=False)
        gates = mean_gate(means).sigmoid()
        if max_gate is not None:
            peaks = F.max_pool2d(features, block, ceil_mode=True)
            for kernel, padding in _PASSES:
                peaks = F.max_pool2d(peaks, kernel, 1, padding)
            gates = gates + max_gate(peaks).sigmoid()
        for axis in (2, 3):
            gates = gates.index_select(axis, _window_centres(gates.shape[axis], gates.device))
        height, width = features.shape[2:]
        return F.interpolate(gates, scale_factor=float(block))[:, :, :height, :width]


def _window_centres(count: int, device: torch.device) -> torch.Tensor:
    """Near an edge, a block takes the nearest window that lies whole inside the map."""
    blocks = torch.arange(count, device=device)
    last = blocks.max()
    low = (last // 2).clamp(max=SPAN // 2)
    return blocks.maximum(low).minimum((last - SPAN // 2).maximum(low))
