"""From a level's outputs to shapes. It traces to ONNX, so every back end runs this one decoding.

A level's prediction is (H, W, S + K): the S outputs of a shape, and a logit for each of K classes.
"""

import torch

from speckdet.modeling.traceable import Found
from specknet.shapes import Upright

#: A neighbouring cell's shape counts towards a detection's from this IoU on.
_AGREEMENT = 0.6


def neighbours(reach: int, device: torch.device) -> torch.Tensor:
    """((2 reach + 1)², 2) steps in x and y."""
    side = 2 * reach + 1
    steps = torch.arange(side * side, device=device)
    return torch.stack([steps % side, steps // side], dim=1) - reach


def candidates(
    prediction: torch.Tensor, stride: int, shape: Upright, threshold: torch.Tensor, most: int
) -> Found:
    """The best of what passes the threshold. Nothing else is decoded.

    Each shape is the mean of those around it that agree with it, which places it better.
    """
    height, width, outputs = prediction.shape
    first = shape.outputs
    flat = prediction.reshape(-1, outputs)
    values = flat.flatten()
    logits = flat[:, first:].flatten()
    passing = (logits >= (threshold / (1 - threshold)).log()).nonzero()[:, 0]
    best = passing[logits[passing].argsort(descending=True)[:most]]
    place = best // (outputs - first)
    classes = best % (outputs - first)
    steps = neighbours(1, flat.device)
    x, y = (place % width)[:, None] + steps[:, 0], (place // width)[:, None] + steps[:, 1]
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    around = (y * width + x) * inside
    codes = shape.decode(flat[around][..., :first], torch.stack([x, y], dim=2), stride)
    scores = values[around * outputs + classes[:, None] + first].sigmoid()
    rows = shape.rows(codes)
    iou = shape.iou(rows, rows[:, 4:5])
    votes = (scores * scores * iou * ((iou > _AGREEMENT) & inside))[..., None] + 1e-12
    return shape.rows((votes * codes).sum(dim=1) / votes.sum(dim=1)), scores[:, 4], classes
