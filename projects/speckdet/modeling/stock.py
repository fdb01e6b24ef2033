"""What Detectron2 0.6's own one-stage detectors need in order to run."""

import math

import torch
from detectron2.modeling.meta_arch.fcos import FCOS
from detectron2.structures import Boxes, Instances

from speckdet.modeling.inputs import Inputs


class GroupNorms:
    """A `norm` that does what "GN" does. The heads try it on one channel, where that fails."""

    def __call__(self, channels: int) -> torch.nn.Module:
        return torch.nn.GroupNorm(math.gcd(32, channels), channels)


def fit_for(model: torch.nn.Module, batch: Inputs) -> Inputs:
    """FCOS fails on an image with no objects, so it gets one far outside."""
    if getattr(model, "vis_period", 0):  # Its pictures are drawn from the objects as they came.
        batch = [item | {"instances": item["instances"].to("cpu")} for item in batch]
    if not isinstance(model, FCOS):
        return batch
    box = Boxes(torch.tensor([[-1e4, -1e4, 1 - 1e4, 1 - 1e4]]))
    kind = torch.zeros(1).long()
    return [
        item
        if len(item["instances"])
        else item
        | {"instances": Instances(item["instances"].image_size, gt_boxes=box, gt_classes=kind)}
        for item in batch
    ]
