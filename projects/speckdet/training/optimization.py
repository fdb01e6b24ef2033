"""SGD, and the weight decay and learning-rate multipliers that suit a run of any length."""

from collections.abc import Sequence
from typing import Any

import torch
from fvcore.common.param_scheduler import CosineParamScheduler, ParamScheduler
from torch import nn


def sgd(
    model: nn.Module,
    lr: float,
    momentum: float,
    weight_decay: float,
    nesterov: bool = False,
    decay_norms_and_biases: bool = False,
) -> torch.optim.Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    vector_decay = weight_decay * decay_norms_and_biases
    groups: list[dict[str, Any]] = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": vector_decay},
    ]
    if trained[0].device.type != "cuda":
        return torch.optim.SGD(groups, lr, momentum, nesterov=nesterov, foreach=True)
    optimizer = torch.optim.SGD(groups, lr, momentum, nesterov=nesterov, fused=True)
    # The fused step leaves them unwritten if the first step overflows float16.
    if momentum:
        for parameter in trained:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def decay_for(steps: int, total: float, start: object = None) -> float:
    """The weight decay at which a run of any length forgets its first steps as thoroughly. One that
    fine-tunes a `start` is meant to remember that.
    """
    return min(total / steps, 0.05 if start else 0.5)


class WarmupCosine(CosineParamScheduler):
    """Rises over the first `warmup` of the run, then falls along half a cosine to `end`."""

    def __init__(self, warmup: float, end: float):
        super().__init__(1, end)
        self.warmup = warmup

    def __call__(self, done: float) -> float:
        return super().__call__(done) * _ramp(done, self.warmup)


class WarmupSteps(ParamScheduler):
    """Rises for `warmup_iter` steps, at most a quarter of the run; falls tenfold at each drop."""

    def __init__(self, drops: Sequence[float], warmup_iter: int, max_iter: int):
        self.drops = drops
        self.warmup = min(warmup_iter / max_iter, 0.25)

    def __call__(self, done: float) -> float:
        return 0.1 ** sum(done >= drop for drop in self.drops) * _ramp(done, self.warmup)


def _ramp(done: float, length: float, start: float = 0.001) -> float:
    return 1.0 if done >= length else start + (1 - start) * done / length
