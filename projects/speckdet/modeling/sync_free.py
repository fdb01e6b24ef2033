"""Tensor operations for which Python does not have to wait for a GPU."""

from functools import lru_cache

import torch


@lru_cache(64)
def constant(values: tuple, device: torch.device) -> torch.Tensor:
    """A small table that is copied to the device once. Nothing may change it."""
    with torch.inference_mode(False):
        return torch.tensor(values, device=device)


def true_rows(mask: torch.Tensor, count: int) -> tuple[torch.Tensor, ...]:
    """`mask.nonzero(as_tuple=True)`, for a caller that knows how many there are."""
    return mask.nonzero_static(size=count).unbind(1)
