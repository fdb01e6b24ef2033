"""A small pyramid of plain convolutions and ReLU, which processors run near their limit."""

from collections.abc import Sequence

import torch
from detectron2.layers import Conv2d
from detectron2.modeling import Backbone
from torch import nn
from torch.nn import functional as F

from specknet.symmetry import Symmetry


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, relu: bool = True) -> Conv2d:
    return Conv2d(
        inputs,
        outputs,
        kernel,
        stride,
        padding=(kernel - 1) // 2,
        bias=False,
        norm=nn.BatchNorm2d(outputs),
        activation=nn.ReLU(inplace=True) if relu else None,
    )


class Residual(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.first, self.second = conv(width, width), conv(width, width, relu=False)
        nn.init.constant_(self.second.norm.weight, 0.3)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return (features + self.second(self.first(features))).relu_()


class PlainPyramid(Backbone):
    """Down by halves from stride 4, and up again. The outputs are "p2" for stride 4 and so on.

    Args:
        widths, blocks: The channels and the residual blocks at stride 4, 8, 16 and so on.
        strides: Those of the outputs, finest first. The pyramid reaches at least twice the
            last, and stride 16; stages beyond that are not built.
        down_kernel: The side of the filters that lead to stride 8 and beyond. Only an even one
            keeps a symmetry exact.
        symmetric: Learn the filters in sets of four quarter turns.
    """

    #: What a run that starts from an earlier model takes from that.
    sizes = ("stem_width", "widths", "blocks", "down_kernel")

    def __init__(
        self,
        in_channels: int,
        stem_width: int,
        widths: Sequence[int],
        blocks: Sequence[int],
        strides: Sequence[int] = (4,),
        down_kernel: int = 3,
        symmetric: bool = False,
    ):
        super().__init__()
        count = max(16, 2 * max(strides)).bit_length() - 2
        if strides[0] != 4:
            raise ValueError("strides must start at 4")
        if min(len(widths), len(blocks)) < count:
            raise ValueError(f"widths and blocks each need at least {count} numbers")
        if not isinstance(symmetric, bool):
            raise ValueError(f"symmetric is {symmetric!r}, and must be True or False")
        widths = widths[:count]
        # An even kernel centres each cell on its pixels, so that a flip changes no position.
        self.stem = conv(in_channels, stem_width, 4, stride=2)
        self.stages = nn.ModuleList(
            nn.Sequential(
                conv(before, width, down_kernel if level else 4, stride=2),
                *(Residual(width) for _ in range(repeats)),
            )
            for level, (before, width, repeats) in enumerate(
                zip([stem_width, *widths], widths, blocks)
            )
        )
        self.narrow = nn.ModuleList(
            conv(widths[level + 1], widths[level], 1 if level else 3) for level in range(count - 1)
        )
        self._levels = {f"p{s.bit_length() - 1}": s.bit_length() - 3 for s in strides}
        self.outputs = nn.ModuleDict(
            {n: conv(widths[i], widths[i]) for n, i in self._levels.items()}
        )
        self._out_features = list(self._levels)
        self._out_feature_channels = {name: widths[i] for name, i in self._levels.items()}
        self._out_feature_strides = dict(zip(self._levels, strides))
        if symmetric:
            symmetry = Symmetry(self, self.stem.weight)
            self.register_load_state_dict_post_hook(symmetry.check)

    @property
    def size_divisibility(self) -> int:
        return 2 << len(self.stages)

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        del maps[0]
        for level in reversed(range(len(self.narrow))):
            above = self.narrow[level](maps[level + 1])
            maps[level] = maps[level] + F.interpolate(above, scale_factor=2.0)
        return {name: self.outputs[name](maps[level]) for name, level in self._levels.items()}
