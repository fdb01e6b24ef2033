"""The blocks of the YOLOv5 base. Each maps (N, C, H, W) to (N, C', H', W')."""

import torch
from detectron2.layers import Conv2d
from torch import nn
from torch.nn import functional as F


def conv(
    in_channels: int,
    out_channels: int,
    kernel: int = 1,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> Conv2d:
    """The paper's Conv: convolution, batch norm and SiLU."""
    return Conv2d(
        in_channels,
        out_channels,
        kernel,
        stride,
        padding=dilation * (kernel - 1) // 2,
        dilation=dilation,
        groups=groups,
        bias=False,
        norm=nn.BatchNorm2d(out_channels, eps=1e-3, momentum=0.03),
        activation=nn.SiLU(inplace=True),
    )


class C3(nn.Module):
    """A cross-stage partial block: half the width passes through `repeats` bottlenecks."""

    def __init__(self, in_channels: int, out_channels: int, repeats: int, residual: bool):
        super().__init__()
        half = out_channels // 2
        self.residual = residual
        self.enter = conv(in_channels, half)
        self.bypass = conv(in_channels, half)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(conv(half, half), conv(half, half, 3)) for _ in range(repeats)
        )
        self.merge = conv(2 * half, out_channels)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        deep = self.enter(features)
        for bottleneck in self.bottlenecks:
            deep = deep + bottleneck(deep) if self.residual else bottleneck(deep)
        return self.merge(torch.cat([deep, self.bypass(features)], dim=1))


class C3Stage:
    """Makes the base neck's blocks, given the widths of each."""

    def __init__(self, depth: float):
        self.repeats = scaled_depth(3, depth)

    def __call__(self, in_channels: int, out_channels: int) -> nn.Module:
        return C3(in_channels, out_channels, self.repeats, residual=False)


class SPPF(nn.Module):
    """Max pooling over 5, 9 and 13 cells, as three 5 x 5 poolings in a row."""

    def __init__(self, channels: int):
        super().__init__()
        self.enter = conv(channels, channels // 2)
        self.merge = conv(2 * channels, channels)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        pyramid = [self.enter(features)]
        for _ in range(3):
            pyramid.append(F.max_pool2d(pyramid[-1], 5, stride=1, padding=2))
        return self.merge(torch.cat(pyramid, dim=1))


def scaled_depth(repeats: int, depth: float) -> int:
    return max(1, round(repeats * depth))
