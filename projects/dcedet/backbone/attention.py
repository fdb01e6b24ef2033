"""Channel attention that the paper's Table 7 tries in place of GSCEM-S. (N, C, H, W) in and out."""

import math

import torch
from torch import nn

from dcedet.backbone.gscem import conv_norm


def bottleneck(channels: int, reduction: int) -> nn.Sequential:
    """1x1, ReLU, 1x1."""
    hidden = max(channels // reduction, 4)
    return nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1))


class SE(nn.Module):
    """Squeeze-and-excitation (Hu, Shen and Sun, 2018)."""

    def __init__(self, channels: int, reduction: int = 16):
        super().__init__()
        self.excite = bottleneck(channels, reduction)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features * self.excite(features.mean(dim=(2, 3), keepdim=True)).sigmoid()


class ECA(nn.Module):
    """Efficient channel attention (Wang and others, 2020): a convolution along the channels."""

    def __init__(self, channels: int):
        super().__init__()
        kernel = int((math.log2(channels) + 1) / 2) | 1
        self.conv = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        weights = self.conv(features.mean(dim=(2, 3))[:, None])[:, 0].sigmoid()
        return features * weights[..., None, None]


class MSCAM(nn.Module):
    """Multi-scale channel attention (Dai and others, 2021), with no norm after the pooling."""

    def __init__(self, channels: int, reduction: int = 4):
        super().__init__()
        hidden = channels // reduction
        self.local = nn.Sequential(
            conv_norm(channels, hidden, 1), conv_norm(hidden, channels, 1, relu=False)
        )
        self.pooled = bottleneck(channels, reduction)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        pooled = self.pooled(features.mean(dim=(2, 3), keepdim=True))
        return features * (self.local(features) + pooled).sigmoid()
