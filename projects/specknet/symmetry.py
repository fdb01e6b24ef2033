"""Filters in sets that are turned or mirrored copies of each other.

What one learns, its set learns, as if each crop were shown in every direction at once. They stay
ordinary convolutions, so this costs nothing at inference.
"""

import torch
from torch import nn

#: Weights are taken for symmetric if rounding could have made the difference.
_DRIFT = 0.01


class Symmetry:
    """Ties the parameters of `layers` by averaging their gradients over each set.

    Args:
        first: The filters whose inputs are the image's bands, which don't come in sets.
        turns: Sets of four quarter turns. Otherwise pairs, mirrored left to right.
    """

    def __init__(self, layers: nn.Module, first: nn.Parameter, turns: bool):
        self._size, self._holds = 4 if turns else 2, True
        self._tied = [(parameter, parameter is first) for parameter in layers.parameters()]
        for parameter, on_bands in self._tied:
            if len(parameter) % self._size:
                raise ValueError(f"symmetric filters need widths that divide by {self._size}")
            if parameter.ndim > 1:  # The mean of random numbers is smaller than they are.
                parameter.data.copy_(self.mean(parameter.data, on_bands) * self._size**0.5)
            parameter.register_hook(self._on_bands if on_bands else self._on_sets)

    def check(self, *_: object) -> None:
        """After loading weights. Those that were learned freely go on so."""
        self._holds = all(
            (self.mean(p.data, on_bands) - p.data).norm() <= _DRIFT * p.data.norm()
            for p, on_bands in self._tied
        )

    def mean(self, tensor: torch.Tensor, on_bands: bool) -> torch.Tensor:
        """Over its copies. It is a vector by channel, or (outputs, inputs, height, width)."""
        if tensor.ndim == 1:
            return tensor.view(-1, self._size).mean(dim=1).repeat_interleave(self._size)
        sets = tensor.unflatten(1, (-1, 1 if on_bands else self._size))
        sets = sets.unflatten(0, (-1, self._size))
        if self._size == 2:
            sets = sets + sets.flip(1, 3, 5)
        else:
            for quarters in (2, 1):
                sets = sets + sets.roll((quarters, quarters), (1, 3)).rot90(quarters, (4, 5))
        return sets.reshape(tensor.shape) / self._size

    def _on_bands(self, gradient: torch.Tensor) -> torch.Tensor:
        return self.mean(gradient, True) if self._holds else gradient

    def _on_sets(self, gradient: torch.Tensor) -> torch.Tensor:
        return self.mean(gradient, False) if self._holds else gradient
