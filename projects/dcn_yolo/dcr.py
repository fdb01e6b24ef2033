"""DCR, the dilated residual block that replaces C3 in the neck. Equations 1 to 5."""

from collections.abc import Sequence

import torch
from torch import nn

from dcn_yolo.layers import conv


class DCR(nn.Module):
    """(N, in_channels, H, W) to (N, C, H, W), seeing 1 + max(dilations) cells each way.

    The three depthwise branches are C/2, C/4 and C/4 wide. The first reads all C/2 channels of Y3,
    and the other two a half each.
    """

    def __init__(self, in_channels: int, out_channels: int, dilations: Sequence[int] = (1, 3, 5)):
        super().__init__()
        if len(dilations) != 3:
            raise ValueError("DCR has three branches, so it takes three dilations")
        half = out_channels // 2
        quarter = out_channels // 4
        self.bypass = conv(in_channels // 2, half)
        self.enter = conv(in_channels // 2, half)
        self.region = conv(half, half, 3)
        self.branches = nn.ModuleList(
            conv(width, width, 3, dilation=dilation, groups=width)
            for width, dilation in zip((half, quarter, quarter), dilations)
        )
        self.mix = conv(out_channels, half)
        self.merge = conv(out_channels, out_channels)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        first, second = features.chunk(2, dim=1)
        y1 = self.bypass(first)
        y2 = self.enter(second)
        y3 = self.region(y2)
        parts = y3, *y3.chunk(2, dim=1)
        y4 = self.mix(
            torch.cat([branch(part) for branch, part in zip(self.branches, parts)], dim=1)
        )
        return self.merge(torch.cat([y4 + y2, y1], dim=1))


class DCRStage:
    """Makes the neck's DCR blocks, given the widths of each."""

    def __init__(self, dilations: Sequence[int] = (1, 3, 5)):
        self.dilations = dilations

    def __call__(self, in_channels: int, out_channels: int) -> nn.Module:
        return DCR(in_channels, out_channels, self.dilations)
