"""GSCEM, the Group-Single Context Enhancement Module. Every part maps (N, C, H, W) to the same."""

from collections.abc import Sequence

import torch
from detectron2.layers import Conv2d
from torch import nn

from dcedet.backbone.pooling import GlobalGate


def conv_norm(in_channels: int, out_channels: int, kernel: int, relu: bool = True) -> Conv2d:
    return Conv2d(
        in_channels,
        out_channels,
        kernel,
        padding=kernel // 2,
        bias=False,
        norm=nn.BatchNorm2d(out_channels),
        activation=nn.ReLU(inplace=True) if relu else None,
    )


class GroupContext(nn.Module):
    """GSCEM-G: channel groups in a cascade of growing kernels. Equations 1 to 3."""

    def __init__(self, channels: int, kernels: Sequence[int] = (3, 5, 7, 9)):
        super().__init__()
        if channels % len(kernels) or not all(kernel % 2 for kernel in kernels):
            raise ValueError(f"{channels} channels must divide evenly among odd kernels {kernels}")
        width = channels // len(kernels)
        self.groups = nn.ModuleList(conv_norm(width, width, kernel) for kernel in kernels)
        self.merge = conv_norm(2 * channels, channels, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        outputs: list[torch.Tensor] = []
        for conv, group in zip(self.groups, features.chunk(len(self.groups), dim=1)):
            outputs.append(conv(group + outputs[-1] if outputs else group))
        return self.merge(torch.cat([*outputs, features], dim=1))


class SingleContext(nn.Module):
    """GSCEM-S: local context, gated by global context. Equations 4 to 6."""

    def __init__(self, channels: int):
        super().__init__()
        self.local = nn.Sequential(
            conv_norm(channels, channels, 3), conv_norm(channels, channels, 3, relu=False)
        )
        # Equation 5 has a batch norm here, which would see one value per channel and image: an
        # error at one image and noise at two. With fixed statistics a norm is a scale and a shift,
        # which this convolution's weight and bias express.
        self.gate = nn.Conv2d(channels, channels, 1)
        self.pool = GlobalGate()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.pool(features, self.gate) * self.local(features) + features


class GSCEM(nn.Module):
    """`group`, then `attention`. Either may be None, as in the paper's Table 8."""

    def __init__(self, group: nn.Module | None, attention: nn.Module | None):
        super().__init__()
        self.group = group or nn.Identity()
        self.attention = attention or nn.Identity()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.attention(self.group(features))
