"""Drawing positives and negatives for a whole batch, the same however it is shared out."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from detectron2.structures import Instances
from detectron2.utils import comm
from torch.nn.utils.rnn import pad_sequence


class Drawn(NamedTuple):
    """(N, S) indices, of which each row uses those that `used` marks. Positives come first."""

    indices: torch.Tensor
    used: torch.Tensor
    positive: torch.Tensor


def uniform_per_image(shapes: Sequence[Sequence[int]], device: torch.device) -> list[torch.Tensor]:
    """Each image has a seed by its place in the whole batch, so processes that share a seed draw
    what one process would.
    """
    seeds = torch.randint(2**62, (comm.get_world_size(), len(shapes)))[comm.get_rank()].tolist()
    generator = torch.Generator(device)
    return [
        torch.rand(shape, generator=generator.manual_seed(seed), device=device)
        for shape, seed in zip(shapes, seeds)
    ]


def draw(labels: Sequence[torch.Tensor], size: int, positive_fraction: float) -> Drawn:
    """Up to `size` per image, at most `positive_fraction` of that positive.

    Args:
        labels: Per image, (A_i,) values of 1 for positive, 0 for negative, -1 for ignored.
    """
    device = labels[0].device
    rows = uniform_per_image([(len(row),) for row in labels], device)
    keys = pad_sequence(rows, True)
    table = pad_sequence(list(labels), True, -1)

    quota = min(int(size * positive_fraction), table.shape[1])
    positive_keys, positives = keys.where(table == 1, 2).topk(quota, largest=False)
    negative_keys, negatives = keys.where(table == 0, 2).topk(
        min(size, table.shape[1]), largest=False
    )
    is_positive = positive_keys < 2
    room = size - is_positive.sum(dim=1, keepdim=True)
    is_negative = (negative_keys < 2) & (torch.arange(negatives.shape[1], device=device) < room)
    return Drawn(
        torch.cat([positives, negatives], dim=1),
        torch.cat([is_positive, is_negative], dim=1),
        torch.cat([is_positive, torch.zeros_like(is_negative)], dim=1),
    )


def sampled_columns(proposals: Sequence[Instances]) -> tuple[torch.Tensor, ...]:
    """Of all images' drawn proposals: the class, the box, and the box of the nearest object."""
    return (
        torch.cat([p.gt_classes for p in proposals]),
        torch.cat([p.proposal_boxes.tensor for p in proposals]),
        torch.cat(
            [(p.gt_boxes if p.has("gt_boxes") else p.proposal_boxes).tensor for p in proposals]
        ),
    )
