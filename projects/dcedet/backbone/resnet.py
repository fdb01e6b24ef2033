"""Detectron2's ResNet in torchvision's layout: the stride is in the 3x3, and the input is RGB."""

from typing import Self

import torch
from detectron2.modeling.backbone.resnet import BasicStem, ResNet
from torch import nn
from torch.nn import functional as F


class FixedStatisticsNorm(nn.BatchNorm2d):
    """Keeps its mean and variance, but unlike Detectron2's FrozenBN learns its scale and shift."""

    def train(self, mode: bool = True) -> Self:
        return super().train(False)


class DetailedResNet(ResNet):
    """Has one more output, "conv1": the stem's map at stride 2, before pooling blurs its edges."""

    def __init__(self, stem: BasicStem, stages: list, out_features: list[str], freeze_at: int):
        super().__init__(stem, stages, out_features=out_features[1:], freeze_at=freeze_at)
        self._out_features = out_features
        self._out_feature_strides["conv1"] = 2
        self._out_feature_channels["conv1"] = stem.out_channels

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        outputs = {"conv1": self.stem.conv1(images).relu_()}
        features = F.max_pool2d(outputs["conv1"], 3, stride=2, padding=1)
        for name, stage in zip(self.stage_names, self.stages):
            outputs[name] = features = stage(features)
        return {name: outputs[name] for name in self._out_features}


def build_resnet(
    depth: int,
    out_features: list[str],
    in_channels: int = 3,
    freeze_at: int = 0,
    freeze_statistics: bool = False,
) -> ResNet:
    """`out_features` are Detectron2's names of stages, finest first. "conv1" may lead them."""
    norm = FixedStatisticsNorm if freeze_statistics else nn.BatchNorm2d
    layout = {"stride_in_1x1": False} if depth >= 50 else {}
    stages = ResNet.make_default_stages(depth, norm=norm, **layout)
    stem = BasicStem(in_channels, 64, norm)
    kind = DetailedResNet if out_features[0] == "conv1" else ResNet
    return kind(stem, stages, out_features=out_features, freeze_at=freeze_at).train()
