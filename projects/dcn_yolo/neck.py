"""The path aggregation neck: from coarse to fine, then back."""

from collections.abc import Callable
from itertools import pairwise

import torch
from detectron2.modeling import Backbone
from torch import nn
from torch.nn import functional as F

from dcn_yolo.layers import conv


class PAN(Backbone):
    """Each output, "p3" for stride 8 and so on, has the width of the input at its stride.

    Args:
        bottom_up: A backbone whose outputs' strides double from one to the next.
        block: Makes each fusing block from its input and output widths: `C3Stage` or `DCRStage`.
        context: Makes the block before each output from its width: `ContextStage`, or None.
    """

    def __init__(
        self,
        bottom_up: Backbone,
        block: Callable[[int, int], nn.Module],
        context: Callable[[int], nn.Module] | None = None,
    ):
        super().__init__()
        self.bottom_up = bottom_up
        self.in_features = list(bottom_up.output_shape())
        shapes = list(bottom_up.output_shape().values())
        widths = [shape.channels for shape in shapes]
        steps = list(pairwise(widths))
        self.narrow = nn.ModuleList(conv(coarse, fine) for fine, coarse in steps)
        self.fuse_down = nn.ModuleList(block(2 * fine, fine) for fine, _ in steps)
        self.shrink = nn.ModuleList(conv(fine, fine, kernel=3, stride=2) for fine, _ in steps)
        self.fuse_up = nn.ModuleList(block(2 * fine, coarse) for fine, coarse in steps)
        self.context = nn.ModuleList((context or nn.Identity)(width) for width in widths)

        self._out_features = [f"p{shape.stride.bit_length() - 1}" for shape in shapes]
        self._out_feature_channels = dict(zip(self._out_features, widths))
        self._out_feature_strides = {
            n: shape.stride for n, shape in zip(self._out_features, shapes)
        }

    @property
    def size_divisibility(self) -> int:
        return max(self._out_feature_strides.values())

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        inputs = self.bottom_up(images)
        features = inputs[self.in_features[-1]]
        narrowed: list[torch.Tensor] = []
        for level in reversed(range(len(self.narrow))):
            narrowed.insert(0, self.narrow[level](features))
            upsampled = F.interpolate(narrowed[0], scale_factor=2.0)
            features = self.fuse_down[level](
                torch.cat([upsampled, inputs[self.in_features[level]]], dim=1)
            )
        outputs = [features]
        for shrink, fuse, across in zip(self.shrink, self.fuse_up, narrowed):
            outputs.append(fuse(torch.cat([shrink(outputs[-1]), across], dim=1)))
        return {name: block(x) for name, block, x in zip(self._out_features, self.context, outputs)}
