"""The YOLOv5 backbone: a 6 x 6 stem, C3 stages and SPPF."""

import math
from collections.abc import Sequence

import torch
from detectron2.modeling import Backbone
from torch import nn

from dcn_yolo.layers import C3, SPPF, conv, scaled_depth

#: At width and depth 1: each stage's channels and bottlenecks, by its stride.
_STAGES = {4: (128, 3), 8: (256, 6), 16: (512, 9), 32: (1024, 3)}


class CSPDarknet(Backbone):
    """
    Args:
        width, depth: Factors on the channels and on the bottlenecks; YOLOv5s has 0.5 and 0.33.
        strides: The consecutive outputs, named "c3" for 8 and so on. The network ends at the last.
    """

    def __init__(self, width: float, depth: float, strides: Sequence[int], in_channels: int = 3):
        super().__init__()
        built = [stride for stride in _STAGES if stride <= max(strides)]
        if list(strides) != built[-len(strides) :]:
            raise ValueError(f"strides must be consecutive values of {list(_STAGES)}")

        channels = 8 * math.ceil(64 * width / 8)
        self.stem = conv(in_channels, channels, kernel=6, stride=2)
        self.stages = nn.ModuleDict()
        self._out_feature_channels = {}
        self._out_feature_strides = {}
        for stride in built:
            name = f"c{stride.bit_length() - 1}"
            full_width, repeats = _STAGES[stride]
            before = channels
            channels = 8 * math.ceil(full_width * width / 8)
            self.stages[name] = nn.Sequential(
                conv(before, channels, kernel=3, stride=2),
                C3(channels, channels, scaled_depth(repeats, depth), residual=True),
                *([SPPF(channels)] if stride == built[-1] else []),
            )
            self._out_feature_channels[name] = channels
            self._out_feature_strides[name] = stride
        self._out_features = list(self.stages)[-len(strides) :]

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        features = self.stem(images)
        outputs = {}
        for name, stage in self.stages.items():
            features = stage(features)
            if name in self._out_features:
                outputs[name] = features
        return outputs
