"""Filters in sets of four, which are quarter turns of each other.

What one learns, its set learns, as if each crop were shown in every direction at once. They stay
ordinary convolutions, so this costs nothing at inference.
"""

import torch
from torch import nn

_TURNS = 4
#: Weights are taken for symmetric if rounding could have made the difference.
_DRIFT = 0.01


class Symmetry:
    """Ties the parameters of `layers` by averaging their gradients over each set.

    `first` are the filters whose inputs are the image's bands, which don't come in sets.
    """

    def __init__(self, layers: nn.Module, first: nn.Parameter):
        self._tied = [(parameter, parameter is first) for parameter in layers.parameters()]
        self._holds = True
        for parameter, on_bands in self._tied:
            if len(parameter) % _TURNS:
                raise ValueError(f"its widths must divide by {_TURNS}, unless symmetric is False")
            if parameter.ndim > 1:  # The mean of random numbers is smaller than they are.
                parameter.data.copy_(_mean(parameter.data, on_bands) * _TURNS**0.5)
        self._watch()

    def __setstate__(self, state: dict[str, object]) -> None:
        """A copy of a parameter has none of its hooks."""
        vars(self).update(state)
        self._watch()

    def _watch(self) -> None:
        for parameter, on_bands in self._tied:
            if parameter.requires_grad:
                parameter.register_hook(self._on_bands if on_bands else self._on_sets)

    def check(self, *_: object) -> None:
        """After loading weights. Those that were learned freely go on so."""
        self._holds = all(
            (_mean(p.data, on_bands) - p.data).norm() <= _DRIFT * p.data.norm()
            for p, on_bands in self._tied
        )

    def _on_bands(self, gradient: torch.Tensor) -> torch.Tensor:
        return _mean(gradient, on_bands=True) if self._holds else gradient

    def _on_sets(self, gradient: torch.Tensor) -> torch.Tensor:
        return _mean(gradient, on_bands=False) if self._holds else gradient


def _mean(tensor: torch.Tensor, on_bands: bool) -> torch.Tensor:
    """Over its four turns. It is a vector by channel, or (outputs, inputs, height, width)."""
    if tensor.ndim == 1:
        return tensor.view(-1, _TURNS).mean(dim=1).repeat_interleave(_TURNS)
    sets = tensor.unflatten(1, (-1, 1 if on_bands else _TURNS)).unflatten(0, (-1, _TURNS))
    for quarters in (2, 1):
        sets = sets + sets.roll((quarters, quarters), (1, 3)).rot90(quarters, (4, 5))
    return sets.reshape(tensor.shape) / _TURNS
