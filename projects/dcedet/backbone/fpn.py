"""Detectron2's FPN with places for GSCEM and GLFFM."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from detectron2.layers import Conv2d
from detectron2.modeling import FPN
from torch import nn
from torch.nn import functional as F

from dcedet.backbone.pooling import GlobalGate


class _Add(nn.Module):
    def forward(self, low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
        return low + high


class EnhancedFPN(FPN):
    """With none of its own arguments, this is Detectron2's FPN, whose other arguments it takes.

    Args:
        enhance: Applied after each lateral convolution. Each level gets its own copy.
        fuse: Called with (low, upsampled high) in place of each top-down addition. Copied likewise.
        enhance_inputs: One module per input, finest first, applied before the laterals.
        pool_block: In px. At inference, "global" pooling in `enhance` and `fuse` then spans 11 x 11
            such blocks. None: the whole image, as in the paper.
        detail_feature: An output of `bottom_up` at half the finest stride. Each 2 x 2 of its cells
            is projected and added to the finest level, which then knows where in a cell an edge is.
    """

    def __init__(
        self,
        *,
        enhance: nn.Module | None = None,
        fuse: nn.Module | None = None,
        enhance_inputs: Sequence[nn.Module] | None = None,
        pool_block: int | None = None,
        detail_feature: str | None = None,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        levels = range(len(self.in_features))
        if enhance_inputs is not None and len(enhance_inputs) != len(levels):
            raise ValueError("enhance_inputs needs one module per input feature")
        self.enhance_inputs = nn.ModuleList(enhance_inputs or [nn.Identity() for _ in levels])
        self.enhance = nn.ModuleList(deepcopy(enhance or nn.Identity()) for _ in levels)
        self.fuse = nn.ModuleList(deepcopy(fuse or _Add()) for _ in levels[1:])
        self.detail_feature = detail_feature
        if detail_feature:
            before, after = self.bottom_up.output_shape()[detail_feature], kwargs["out_channels"]
            self.detail = Conv2d(
                before.channels, after, 2, stride=2, bias=False, norm=nn.BatchNorm2d(after)
            )
        if pool_block:
            if pool_block % self._size_divisibility:
                raise ValueError(f"pool_block must be a multiple of {self._size_divisibility}")
            for parts in (self.enhance, self.fuse):
                for part, stride in zip(parts, self._out_feature_strides.values()):
                    for gate in (m for m in part.modules() if isinstance(m, GlobalGate)):
                        gate.block = pool_block // stride

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        """(N, C, H, W) images to one map per level, named "p2" and so on."""
        inputs = self.bottom_up(images)
        outputs: list[torch.Tensor] = []
        above = None
        # The parent keeps its convolutions coarsest first.
        levels = reversed(range(len(self.in_features)))
        for level, lateral, output in zip(levels, self.lateral_convs, self.output_convs):
            features = self.enhance_inputs[level](inputs[self.in_features[level]])
            features = self.enhance[level](lateral(features))
            if above is not None:
                features = self.fuse[level](features, F.interpolate(above, scale_factor=2.0))
            if level == 0 and self.detail_feature:
                features = features + self.detail(inputs[self.detail_feature])
            above = features
            outputs.insert(0, output(features))
        if self.top_block is not None:
            available = inputs | dict(zip(self._out_features, outputs))
            outputs += self.top_block(available[self.top_block.in_feature])
        return dict(zip(self._out_features, outputs))
