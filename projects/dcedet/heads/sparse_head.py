"""The RPN's head at a few anchors alone. N images, S anchors chosen in each, C channels.

The loss reads a few hundred of a large image's anchors. Running the head again on their 3 x 3
windows gives the same gradients as the whole maps would, for a small part of the backward pass.
"""

from collections.abc import Sequence

import torch
from detectron2.modeling.proposal_generator import StandardRPNHead
from torch import nn

from speckdet.modeling.sync_free import constant


def is_worthwhile(head: nn.Module, maps: Sequence[torch.Tensor], samples: int) -> bool:
    """Whether the head is one 3 x 3 layer, and the windows are a small part of the maps."""
    plain = type(head) is StandardRPNHead and isinstance(head.conv, nn.Conv2d)
    return plain and 4 * 9 * samples < sum(x.shape[2] * x.shape[3] for x in maps)


def predict_at(
    head: StandardRPNHead, maps: Sequence[torch.Tensor], anchors: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """(N, S) indices in Detectron2's order of anchors to (N, S) logits and (N, S, 4) deltas."""
    per_cell = head.objectness_logits.out_channels
    device = anchors.device
    cells = anchors.flatten() // per_cell
    shapes = anchors.flatten() % per_cell
    sizes = constant(tuple(tuple(x.shape[2:]) for x in maps), device)
    areas = sizes.prod(dim=1)
    level = torch.bucketize(cells, areas.cumsum(0), right=True)
    place = (cells - (areas.cumsum(0) - areas)[level])[:, None, None]
    height, width = sizes[level].T[..., None, None]

    steps = torch.arange(-1, 2, device=device)
    y, x = place // width + steps[:, None], place % width + steps
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    rows = (cells[:, None, None] + steps[:, None] * width + steps) * inside
    flat = torch.cat([x.flatten(2) for x in maps], dim=2)
    picked = flat.gather(2, rows.view(len(flat), 1, -1).expand(-1, flat.shape[1], -1))
    windows = picked.unflatten(2, (-1, 3, 3)).transpose(1, 2).flatten(0, 1) * inside[:, None]

    (logits,), (deltas,) = head([windows])
    chosen = torch.arange(len(windows), device=device), shapes
    deltas = deltas[..., 1, 1].unflatten(1, (per_cell, 4))
    return logits[..., 1, 1][chosen].view_as(anchors), deltas[chosen].view(*anchors.shape, 4)
