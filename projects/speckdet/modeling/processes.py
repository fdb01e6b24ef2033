"""What a loss needs of the other processes."""

import torch
from detectron2.utils import comm


def mean_over_processes(counts: torch.Tensor, least: float) -> torch.Tensor:
    """Divided by this, the processes' losses have the mean that the whole batch would give."""
    if comm.get_world_size() > 1:
        counts = counts.clone()
        torch.distributed.all_reduce(counts)
    return counts.clamp(min=least) / comm.get_world_size()
