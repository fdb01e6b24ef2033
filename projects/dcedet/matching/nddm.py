"""NDDM, the Normalized Distance and Difference Metric, as an anchor matcher. Equations 15 to 24.

    W = dx² + dy² + ((wa - wg)² + (ha - hg)²) / 4
    KL = 2 dx² / wg² + 2 dy² / hg² + (wa² / wg² + ha² / hg²) / 2 + ln(wg / wa) + ln(hg / ha) - 1
    D = α sqrt(W) + (1 - α) KL,    similarity = exp(-D / β)

Anchors are ranked by D, since similarities underflow.
"""

import math
from collections.abc import Callable, Sequence

import torch

from dcedet.matching.windowed import WindowedMatcher


class NDDMMatcher(WindowedMatcher):
    """
    Args:
        alpha: A number, or a schedule to call for it, such as a `Curriculum`.
        thresholds: The similarities under which an anchor is negative, and from which positive.
        floor: The similarity that an object needs to claim its best anchor; by default the first
            threshold, as in the paper.
        beta: β, in px: AI-TOD's mean object size.
        root: Use sqrt(W). False is the formula as printed, which leaves tiny objects unmatched.
    """

    def __init__(
        self,
        alpha: float | Callable[[], float],
        thresholds: Sequence[float] = (0.3, 0.7),
        floor: float | None = None,
        beta: float = 12.7,
        root: bool = True,
    ):
        floor = thresholds[0] if floor is None else floor
        if not 0 < floor <= thresholds[0] <= thresholds[1] <= 1:
            raise ValueError("floor and thresholds must rise, from above 0 to at most 1")
        if not callable(alpha) and not 0 <= alpha <= 1:
            raise ValueError("alpha must lie from 0 to 1")
        self._alpha = alpha
        self.root = root
        self.negative_limit, self.positive_limit = (-beta * math.log(t) for t in thresholds)
        self.limit = -beta * math.log(floor)

    @property
    def alpha(self) -> float:
        return self._alpha() if callable(self._alpha) else self._alpha

    def pair_terms(self, objects: torch.Tensor, anchors: torch.Tensor) -> torch.Tensor:
        """W and KL where the centres coincide, and KL's factors on dx² and dy²."""
        ratios = anchors / objects
        wasserstein = (anchors - objects).square().sum(dim=2) / 4
        kl = (ratios.square() / 2 - ratios.log()).sum(dim=2) - 1
        return torch.stack([wasserstein, kl, *(2 / objects.square()).expand_as(ratios).unbind(2)])

    def reach(self, terms: torch.Tensor) -> torch.Tensor:
        """Each term of D alone may use up what the other leaves at its least."""
        alpha = self.alpha
        wasserstein, kl = terms[:2]
        least = wasserstein.sqrt() if self.root else wasserstein
        slack = self.limit + 1e-9 - alpha * least - (1 - alpha) * kl
        room = slack.clamp(min=1e-12)
        by_wasserstein = (least + room / alpha) ** (2 if self.root else 1) - wasserstein
        by_kl = room / ((1 - alpha) * terms[2:])
        reach = by_kl.minimum(by_wasserstein).clamp(min=0).sqrt()
        return torch.where(slack >= 0, reach, -1).permute(1, 2, 0)

    def distance(
        self, dx: torch.Tensor, dy: torch.Tensor, terms: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        wasserstein, kl, x_factor, y_factor = terms
        dx2, dy2 = dx.square(), dy.square()
        wasserstein = (dx2 + dy2).add_(wasserstein)
        kl = dx2.mul_(x_factor).add_(dy2.mul_(y_factor)).add_(kl)
        alpha = self.alpha
        return (
            (wasserstein.sqrt_() if self.root else wasserstein).mul_(alpha).add_(kl.mul_(1 - alpha))
        )
