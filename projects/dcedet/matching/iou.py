"""The benchmark's baseline matcher: IoU, where an object's best anchor also needs the floor."""

from collections.abc import Sequence

import torch

from dcedet.matching.windowed import WindowedMatcher


class IoUMatcher(WindowedMatcher):
    """`thresholds` are the IoUs under which an anchor is negative, and from which positive."""

    def __init__(self, thresholds: Sequence[float] = (0.3, 0.7)):
        if not 0 < thresholds[0] <= thresholds[1] <= 1:
            raise ValueError("thresholds must rise, from above 0 to at most 1")
        self.negative_limit = -thresholds[0]
        self.positive_limit = -thresholds[1]
        self.limit = self.negative_limit

    def pair_terms(self, objects: torch.Tensor, anchors: torch.Tensor) -> torch.Tensor:
        """In x and y, the offset at which the boxes part and their greatest overlap; both areas."""
        parting = (objects + anchors) / 2
        widest = objects.minimum(anchors)
        areas = objects.prod(dim=2) + anchors.prod(dim=1)
        return torch.stack([*parting.unbind(2), *widest.unbind(2), areas])

    def reach(self, terms: torch.Tensor) -> torch.Tensor:
        parting = terms[:2]
        widest = terms[2:4]
        areas = terms[4]
        floor = -self.limit
        needed = areas * (floor / (1 + floor)) - 1e-9  # the intersection at which IoU is the floor
        reach = parting - needed / widest.flip(0)
        return torch.where(widest.prod(dim=0) >= needed, reach, -1).permute(1, 2, 0)

    def distance(
        self, dx: torch.Tensor, dy: torch.Tensor, terms: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        """Minus the IoU."""
        part_x, part_y, widest_x, widest_y, areas = terms
        shared = (part_x - dx.abs()).minimum(widest_x) * (part_y - dy.abs()).minimum(widest_y)
        return shared / (shared - areas)
