"""Detectron2's ResNet in torchvision's layout: the stride is in the 3x3, and the input is RGB."""

from typing import Self

from detectron2.modeling.backbone.resnet import BasicStem, ResNet
from torch import nn


class FixedStatisticsNorm(nn.BatchNorm2d):
    """Keeps its mean and variance, but unlike Detectron2's FrozenBN learns its scale and shift."""

    def train(self, mode: bool = True) -> Self:
        return super().train(False)


def build_resnet(
    depth: int,
    out_features: list[str],
    in_channels: int = 3,
    freeze_at: int = 0,
    freeze_statistics: bool = False,
) -> ResNet:
    norm = FixedStatisticsNorm if freeze_statistics else nn.BatchNorm2d
    layout = {"stride_in_1x1": False} if depth >= 50 else {}
    stages = ResNet.make_default_stages(depth, norm=norm, **layout)
    stem = BasicStem(in_channels, 64, norm)
    return ResNet(stem, stages, out_features=out_features, freeze_at=freeze_at).train()
