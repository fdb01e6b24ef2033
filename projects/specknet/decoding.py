"""From a level's outputs to boxes. It traces to ONNX, so every back end runs this one decoding.

A level's prediction is (H, W, 4 + K) for K classes: the centre's offset from its cell in cells,
the logarithms of the sides, and a logit for each class.
"""

import torch

from speckdet.modeling.box_losses import pair_iou
from speckdet.modeling.traceable import Found

#: In cells: the side that an output of 0 stands for.
_USUAL_SIDE = 3
_MAX_LOG_SIDE = 4
#: A neighbouring cell's box counts towards a detection's from this IoU on.
_AGREEMENT = 0.6


def neighbours(reach: int, device: torch.device) -> torch.Tensor:
    """((2 reach + 1)², 2) steps in x and y."""
    side = 2 * reach + 1
    steps = torch.arange(side * side, device=device)
    return torch.stack([steps % side, steps // side], dim=1) - reach


def decode_boxes(raw: torch.Tensor, cells: torch.Tensor, stride: int) -> torch.Tensor:
    """(..., 4) outputs at (..., 2) cells as x and y, to (..., 4) corners in px."""
    centres = (cells + 0.5 + raw[..., :2]) * stride
    halves = raw[..., 2:4].clamp(max=_MAX_LOG_SIDE).exp() * (_USUAL_SIDE * stride / 2)
    return torch.cat([centres - halves, centres + halves], dim=-1)


def candidates(prediction: torch.Tensor, stride: int, threshold: torch.Tensor, most: int) -> Found:
    """The best of what passes the threshold. Nothing else is decoded.

    Each box is the mean of those around it that agree with it, which places it better.
    """
    height, width, outputs = prediction.shape
    flat = prediction.reshape(-1, outputs)
    place, classes = (flat[:, 4:] >= (threshold / (1 - threshold)).log()).nonzero().unbind(1)
    values = flat.flatten()
    best = values[place * outputs + classes + 4].argsort(descending=True)[:most]
    place, classes = place[best], classes[best]
    steps = neighbours(1, flat.device)
    x, y = (place % width)[:, None] + steps[:, 0], (place // width)[:, None] + steps[:, 1]
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    around = (y * width + x) * inside
    boxes = decode_boxes(flat[around][..., :4], torch.stack([x, y], dim=2), stride)
    scores = values[around * outputs + classes[:, None] + 4].sigmoid()
    iou = pair_iou(boxes, boxes[:, 4:5])
    votes = (scores * scores * iou * ((iou > _AGREEMENT) & inside))[..., None] + 1e-12
    return (votes * boxes).sum(dim=1) / votes.sum(dim=1), scores[:, 4], classes
