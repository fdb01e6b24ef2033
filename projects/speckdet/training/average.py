"""A moving average of the weights, which is what gets validated and saved."""

from typing import Any

import torch
from torch import nn


class WeightAverage:
    """Averages over about the last `share` of the steps so far, so it suits a run of any length."""

    def __init__(self, model: nn.Module, share: float):
        self.share = share
        self.weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        live = {name: t for name, t in model.state_dict().items() if t.is_floating_point()}
        self._live = list(live.values())
        self._averaged = [self.weights[name] for name in live]

    @torch.no_grad()
    def update(self, step: int | torch.Tensor) -> None:
        weight = 1 / (1 + self.share * step)
        weights: Any = [weight] * len(self._live) if isinstance(step, torch.Tensor) else weight
        torch._foreach_lerp_(self._averaged, self._live, weights)
