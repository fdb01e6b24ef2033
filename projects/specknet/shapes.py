"""What a cell's outputs mean, for each kind of shape.

A cell's `outputs` numbers become a code, which can be averaged with its neighbours', and then a
row: 4 corners, or Detectron2's 5 numbers for a rotated box. The first two outputs are always the
centre's offset from the cell, in cells.
"""

import math

import torch

from speckdet.modeling.box_losses import giou_loss, pair_iou
from speckdet.modeling.traceable import class_nms, clip_boxes
from speckdet.structures import rotated

#: In cells: the side that an output of 0 stands for.
_USUAL_SIDE = 3
_MAX_LOG_SIDE = 4
#: An oriented box is compared exactly with so many of those that follow it across the image.
_RIVALS = 64

Pair = tuple[torch.Tensor, torch.Tensor]


class Upright:
    """The other outputs are the logarithms of the sides."""

    outputs = 4

    def decode(self, raw: torch.Tensor, cells: torch.Tensor, stride: int) -> torch.Tensor:
        """(..., outputs) at (..., 2) cells as x and y, to codes."""
        halves = raw[..., 2:4].clamp(max=_MAX_LOG_SIDE).exp() * (_USUAL_SIDE * stride / 2)
        return _box(_centres(raw, cells, stride), halves)

    def rows(self, codes: torch.Tensor) -> torch.Tensor:
        return codes

    def targets(self, geometry: torch.Tensor) -> torch.Tensor:
        """The labels' shapes as rows."""
        return geometry

    def results(self, rows: torch.Tensor, limits: torch.Tensor) -> torch.Tensor:
        """The way back, for an image with these `box_limits`."""
        return clip_boxes(rows, limits)

    def centres_and_sides(self, rows: torch.Tensor) -> Pair:
        return (rows[..., :2] + rows[..., 2:]) / 2, rows[..., 2:] - rows[..., :2]

    def iou(self, rows: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
        return pair_iou(rows, others)

    def errors(self, codes: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """(P,) losses, pair by pair."""
        return giou_loss(codes, targets)

    def nms(
        self,
        rows: torch.Tensor,
        scores: torch.Tensor,
        classes: torch.Tensor,
        limits: torch.Tensor,
        iou: float,
    ) -> torch.Tensor:
        """The rows to keep, best first."""
        return class_nms(clip_boxes(rows, limits), scores, classes, limits, iou)


class Points(Upright):
    """Each is learned as a square with sides of `size` px."""

    outputs = 2

    def __init__(self, size: float):
        self.size = size

    def decode(self, raw: torch.Tensor, cells: torch.Tensor, stride: int) -> torch.Tensor:
        return self.targets(_centres(raw, cells, stride))

    def targets(self, geometry: torch.Tensor) -> torch.Tensor:
        return _box(geometry, self.size / 2)

    def results(self, rows: torch.Tensor, limits: torch.Tensor) -> torch.Tensor:
        return clip_boxes(self.centres_and_sides(rows)[0], limits[:2])


class Oriented(Upright):
    """The other outputs are the mean logarithm of the sides, and two vectors.

    One points at twice the box's angle, and is as long as the box is stretched. The other points at
    four times the angle, which is all that a square has. Each is the same however a box is
    written, so nothing jumps where the angle wraps or the sides change places.
    """

    outputs = 7

    def decode(self, raw: torch.Tensor, cells: torch.Tensor, stride: int) -> torch.Tensor:
        size = raw[..., 2:3].clamp(max=_MAX_LOG_SIDE) + math.log(_USUAL_SIDE * stride)
        return torch.cat([_centres(raw, cells, stride), size, raw[..., 3:7]], dim=-1)

    def rows(self, codes: torch.Tensor) -> torch.Tensor:
        x, y, size, a, b, c, d = (codes[..., index] for index in range(7))
        # Squared as a complex number, the first vector points where the second does.
        twice = torch.atan2(d + 8 * a * b, c + 4 * (a * a - b * b) + 1e-9).detach() / 2
        stretch = (a * twice.cos() + b * twice.sin()).clamp(-_MAX_LOG_SIDE, _MAX_LOG_SIDE)
        sides = (size + stretch).exp(), (size - stretch).exp()
        return torch.stack([x, y, *sides, twice * (90 / math.pi)], dim=-1)

    def results(self, rows: torch.Tensor, limits: torch.Tensor) -> torch.Tensor:
        return rows

    def centres_and_sides(self, rows: torch.Tensor) -> Pair:
        """Of a square with the same area."""
        side = (rows[..., 2:3] * rows[..., 3:4]).sqrt()
        return rows[..., :2], torch.cat([side, side], dim=-1)

    def iou(self, rows: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
        return rotated.iou(others, rows, torch)

    def errors(self, codes: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        stretch = (targets[:, 2] / targets[:, 3]).log() / 2
        angle = targets[:, 4].deg2rad()
        twice, four = (torch.stack([(k * angle).cos(), (k * angle).sin()], dim=1) for k in (2, 4))
        centres, sides = self.centres_and_sides(targets)
        # IoU alone has no slope where boxes don't meet.
        apart = ((codes[:, :2] - centres) / sides.clamp(min=4)).norm(dim=1)
        turned = (codes[:, 3:5] - stretch[:, None] * twice).norm(dim=1)
        turned = turned + 0.3 * (codes[:, 5:] - four).norm(dim=1)
        return 1 - self.iou(self.rows(codes), targets) + 0.3 * apart + 0.5 * turned

    def nms(
        self,
        rows: torch.Tensor,
        scores: torch.Tensor,
        classes: torch.Tensor,
        limits: torch.Tensor,
        iou: float,
    ) -> torch.Tensor:
        """ONNX has NMS for upright boxes alone. On squares as wide as each box, that removes nearly
        all repeats and no neighbour. Repeats that are shifted along a long box then go by their
        IoU.
        """
        squares = _box(rows[:, :2], rows[:, 2:3].minimum(rows[:, 3:4]) / 2)
        kept = super().nms(squares, scores, classes, limits, iou)
        rows = rows[kept]
        classes = classes[kept]
        # Along a slant, since things line up across and down.
        order = (rows[:, 0] + 0.618 * rows[:, 1]).argsort()
        places = torch.ones_like(kept).cumsum(0)[:, None] + torch.arange(
            _RIVALS, device=kept.device
        )
        others = order[places.minimum(places[-1:, :1] - 1)]
        apart = (rows[order, :2][:, None] - rows[:, :2][others]).abs().sum(dim=2)
        reach = 0.75 * rows[:, 2].maximum(rows[:, 3])[order]
        row, column = (apart < reach[:, None]).nonzero().unbind(1)
        first, second = order[row], others[row, column]
        better = first.minimum(second)
        worse = first.maximum(second)
        repeats = (better < worse) & (classes[better] == classes[worse])
        repeats = worse[(repeats & (self.iou(rows[better], rows[worse]) > iou)).nonzero()[:, 0]]
        return kept[torch.ones_like(kept).scatter(0, repeats, repeats * 0).nonzero()[:, 0]]


def _centres(raw: torch.Tensor, cells: torch.Tensor, stride: int) -> torch.Tensor:
    return (cells + 0.5 + raw[..., :2]) * stride


def _box(centres: torch.Tensor, halves: torch.Tensor | float) -> torch.Tensor:
    return torch.cat([centres - halves, centres + halves], dim=-1)
