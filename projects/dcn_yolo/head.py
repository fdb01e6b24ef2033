"""The anchor head, and how its outputs become boxes.

Shapes: N images, L levels, A anchors per cell, K classes. A level's prediction is
(N, H, W, A, 5 + K): logits for x, y, width, height, objectness and each class.
"""

import math
from collections.abc import Sequence

import torch
from torch import nn

from speckdet.modeling.class_layers import ClassRows

#: Objectness starts at this probability, so that the background doesn't swamp the first steps.
_PRIOR = 0.003


class AnchorHead(nn.Module):
    """`anchors` are (L, A, 2) widths and heights in px."""

    anchors: torch.Tensor

    def __init__(
        self, widths: Sequence[int], anchors: Sequence[Sequence[Sequence[float]]], num_classes: int
    ):
        super().__init__()
        if len(anchors) != len(widths):
            raise ValueError(f"there are anchors for {len(anchors)} levels, not {len(widths)}")
        self.register_buffer(
            "anchors", torch.tensor(anchors, dtype=torch.float32), persistent=False
        )
        self.per_cell = len(anchors[0])
        self.num_classes = num_classes
        bias = torch.zeros(self.per_cell, 5 + num_classes)
        bias[:, 4] = math.log(_PRIOR / (1 - _PRIOR))
        bias[:, 5:] = -math.log(num_classes)
        convs = [nn.Conv2d(width, bias.numel(), 1) for width in widths]
        for conv in convs:
            conv.bias = nn.Parameter(bias.flatten().clone())
        self.predict = nn.ModuleList(convs)
        self.class_rows = {f"predict.{i}": ClassRows(self.per_cell) for i in range(len(convs))}

    def forward(self, features: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return [
            predict(level).float().permute(0, 2, 3, 1).unflatten(3, (self.per_cell, -1))
            for predict, level in zip(self.predict, features)
        ]


def decode_boxes(
    logits: torch.Tensor, cells: torch.Tensor, anchors: torch.Tensor, stride: int
) -> torch.Tensor:
    """(..., 4) logits, at (..., 2) cells as x and y, on (..., 2) anchors, to corners in px.

    A centre reaches half a cell beyond its own, and a side up to four times the anchor's.
    """
    doubled = 2 * logits.sigmoid()
    centres = (doubled[..., :2] - 0.5 + cells) * stride
    halves = doubled[..., 2:].square() * anchors / 2
    return torch.cat([centres - halves, centres + halves], dim=-1)
