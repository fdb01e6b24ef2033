"""Muon (Jordan and others, 2024): momentum, orthogonalised, for the hidden weight matrices.

`torch.optim.Muon` takes no convolutions, and computes in bfloat16, which most CPUs emulate.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

#: Muon's quintic, which drives every singular value from (0, 1] to about 1 in five rounds.
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5


class Muon(torch.optim.AdamW):
    """AdamW steps the rest: norms, biases, depthwise filters and narrow output layers.

    An orthogonalised step is scaled to the typical size of AdamW's, so one rate serves both.
    """

    def __init__(self, model: nn.Module, lr: float, weight_decay: float, momentum: float = 0.9):
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        hidden = [p for p in trained if p.ndim > 1 and min(p.shape[:2]) > 1 and len(p) >= 8]
        rest = [p for p in trained if not any(p is other for other in hidden)]
        groups: list[dict[str, Any]] = [
            {"params": hidden, "weight_decay": weight_decay},
            {"params": rest, "weight_decay": 0},
        ]
        super().__init__(groups, lr, betas=(0.9, 0.99), weight_decay=weight_decay, fused=True)
        self.momentum = momentum
        # Fused AdamW tells a loss scaler that it unscales, and skips overflows, by itself. The
        # orthogonalised steps do neither, so the scaler has to.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        weights = [p for p in group["params"] if p.grad is not None]
        directions = []
        for weight in weights:
            state = self.state[weight]
            if not state:
                # AdamW expects a step count in every state that it loads.
                state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
            state["momentum"].lerp_(weight.grad, 1 - self.momentum)
            ahead = weight.grad.lerp(state["momentum"], self.momentum)
            directions.append(ahead.movedim(1, -1).flatten(1))
            weight.grad = None  # so that AdamW passes over it
        for weight, step in zip(weights, orthogonalise(directions)):
            size = 0.2 * max(step.shape) ** 0.5
            step = step.reshape(weight.movedim(1, -1).shape).movedim(-1, 1)
            rate = group["lr"]  # In a CUDA graph it is a tensor, which `alpha` doesn't take.
            weight.mul_(1 - rate * group["weight_decay"]).sub_(step * (rate * size))
        super().step()


def orthogonalise(matrices: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Each matrix with its singular values brought to about 1.

    The rounds work on the small Gram matrix alone, and on all those of one size together.
    """
    wide = [matrix.T if len(matrix) > matrix.shape[1] else matrix for matrix in matrices]
    by_size = defaultdict(list)
    for index, matrix in enumerate(wide):
        by_size[len(matrix)].append(index)
    results = list(matrices)
    a, b, c = _POLYNOMIAL
    for size, indices in by_size.items():
        gram = torch.stack([wide[index] @ wide[index].T for index in indices])
        # The floor has to lie above the values whose squares underflow in the norm.
        bound = torch.linalg.matrix_norm(gram, keepdim=True).clamp(min=1e-16)
        identity = torch.eye(size, device=gram.device)
        # Without the ridge, rounding could leave a negative eigenvalue for the rounds to blow up.
        gram = gram / bound + 1e-5 * identity
        whitening = identity / bound.sqrt()
        for remaining in reversed(range(_ROUNDS)):
            factor = torch.baddbmm(b * gram + a * identity, gram, gram, alpha=c)
            whitening = factor @ whitening
            if remaining:
                gram = factor @ gram @ factor
        for index, left in zip(indices, whitening):
            result = left @ wide[index]
            results[index] = result if wide[index] is matrices[index] else result.T
    return results
