"""The matchers that DCEDet is compared with. In each, an object takes its best anchors by rank.

Anchors that tie with one of those are taken too. Of two objects that take one anchor, the later
gets it. W and KL are NDDM's.
"""

import math
from collections.abc import Sequence

import torch

from dcedet.matching.nddm import NDDMMatcher
from dcedet.matching.windowed import AnchorGrid, WindowedMatcher

Matching = tuple[torch.Tensor, torch.Tensor]


class DotDMatcher(WindowedMatcher):
    """Dot Distance (Xu and others, CVPR Workshops 2021): exp(-distance between centres / β).

    `thresholds` are the similarities under which an anchor is negative, and from which positive.
    """

    def __init__(self, thresholds: Sequence[float] = (0.3, 0.7), beta: float = 12.7):
        if not 0 < thresholds[0] <= thresholds[1] <= 1:
            raise ValueError("thresholds must rise, from above 0 to at most 1")
        self.negative_limit, self.positive_limit = (-beta * math.log(t) for t in thresholds)
        self.limit = self.negative_limit

    def pair_terms(self, objects: torch.Tensor, anchors: torch.Tensor) -> torch.Tensor:
        return objects.new_zeros(0, len(objects), len(anchors))

    def reach(self, terms: torch.Tensor) -> torch.Tensor:
        return terms.new_full((*terms.shape[1:], 2), self.limit)

    def distance(
        self, dx: torch.Tensor, dy: torch.Tensor, terms: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        return (dx.square() + dy.square()).sqrt_()

    @torch.inference_mode()
    def __call__(self, grid: AnchorGrid, boxes: Sequence[torch.Tensor]) -> Matching:
        objects, anchors, distances = self.nearest(grid, boxes, 1)
        near = (distances <= self.limit).nonzero()[:, 0]
        return _take(super().__call__(grid, boxes), objects[near], anchors[near])


class NWDRKAMatcher(NDDMMatcher):
    """Ranking by Normalized Wasserstein Distance (Xu and others, ISPRS Journal 190, 2022).

    The similarity is exp(-sqrt(W) / β). Each object takes its `best`, and anchors that reach
    `threshold` for no object are negative.
    """

    def __init__(self, best: int = 2, threshold: float = 0.3, beta: float = 12.7):
        super().__init__(alpha=1, thresholds=(threshold, 1), beta=beta)
        self.best = best

    @torch.inference_mode()
    def __call__(self, grid: AnchorGrid, boxes: Sequence[torch.Tensor]) -> Matching:
        return _take(super().__call__(grid, boxes), *self.nearest(grid, boxes, self.best)[:2])


class RFLAMatcher(NDDMMatcher):
    """Receptive Field based Label Assignment (Xu and others, ECCV 2022): 1 / (1 + KL).

    Each object takes its `best`. Then the anchors `shrink`, and it takes one more, unless that is
    positive already. Shrunk anchors that reach `threshold` for no object are negative.
    """

    def __init__(self, best: int = 3, shrink: float = 0.9, threshold: float = 0.8):
        # exp(-KL) ranks anchors alike, and has this value where 1 / (1 + KL) is the threshold.
        super().__init__(alpha=0, thresholds=(math.exp(1 - 1 / threshold), 1), beta=1)
        self.best = best
        self.shrink = shrink

    @torch.inference_mode()
    def __call__(self, grid: AnchorGrid, boxes: Sequence[torch.Tensor]) -> Matching:
        shrunk = grid._replace(sides=grid.sides * self.shrink)
        second = _take(super().__call__(shrunk, boxes), *self.nearest(shrunk, boxes, 1)[:2])
        return _take(second, *self.nearest(grid, boxes, self.best)[:2])


def _take(matching: Matching, objects: torch.Tensor, anchors: torch.Tensor) -> Matching:
    """Makes these anchors positive, whatever they were."""
    matches, labels = matching
    labels.view(-1).index_fill_(0, anchors, 1)
    matches.view(-1).scatter_reduce_(0, anchors, objects.int(), "amax", include_self=False)
    return matches, labels
