"""Which cells and anchors answer for each object. G objects, L levels, A anchors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch


class Positives(NamedTuple):
    """Each object has room for three cells, so no shape depends on a value and no GPU is waited
    for.
    """

    cells: torch.Tensor  # (G, 3, 2) column and row; 0 where they lie outside
    taken: torch.Tensor  # (G, 3, A) bool


@torch.no_grad()
def assign(
    boxes: torch.Tensor,
    anchors: torch.Tensor,
    strides: Sequence[int],
    sizes: Sequence[Sequence[int]],
    max_ratio: float,
) -> list[Positives]:
    """Per level. An object takes each anchor within `max_ratio` of its width and height, in its
    centre's cell and in the nearer neighbour across and the nearer one down.

    It always takes its best anchor, so that a 2 px box is learned even if no anchor is that small.

    Args:
        boxes: (G, 4) corners in px. There may be none.
        anchors: (L, A, 2) widths and heights in px.
        sizes: Each level's (height, width) in cells.
    """
    ratios = (boxes[:, 2:] - boxes[:, :2])[:, None, None] / anchors
    misfit = ratios.maximum(1 / ratios).amax(dim=3)
    fits = (misfit < max_ratio) | (misfit == misfit.amin(dim=(1, 2), keepdim=True))
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    moves = torch.eye(3, device=boxes.device)[:, 1:]  # none, across and down

    levels = []
    for level, (stride, (height, width)) in enumerate(zip(strides, sizes)):
        position = centres / stride
        towards = torch.where(position % 1 < 0.5, -1, 1)
        cells = (position.floor()[:, None] + moves * towards[:, None]).long()  # (G, 3, 2)
        inside = (cells >= 0).all(dim=2) & (cells[..., 0] < width) & (cells[..., 1] < height)
        levels.append(
            Positives(cells * inside[..., None], inside[..., None] & fits[:, None, level])
        )
    return levels
