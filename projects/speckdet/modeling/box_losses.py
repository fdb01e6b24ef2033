"""How far predicted boxes are from their objects, pair by pair."""

import math

import torch


def pair_iou(boxes: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    """Of (..., 4) corners that broadcast."""

    def area(sides: torch.Tensor) -> torch.Tensor:
        return sides[..., 0] * sides[..., 1]

    low, high = boxes[..., :2].maximum(others[..., :2]), boxes[..., 2:].minimum(others[..., 2:])
    shared = area((high - low).clamp(min=0))
    both = area(boxes[..., 2:] - boxes[..., :2]) + area(others[..., 2:] - others[..., :2])
    return shared / (both - shared + 1e-7)


def giou_loss(boxes: torch.Tensor, objects: torch.Tensor, eps: float = 1e-7) -> torch.Tensor:
    """1 - GIoU of (P, 4) corners, pair by pair. torchvision's masks would make a GPU wait."""

    def area(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
        width, height = (high - low).clamp(min=0).unbind(1)
        return width * height

    low, high = boxes.split(2, dim=1)
    object_low, object_high = objects.split(2, dim=1)
    shared = area(low.maximum(object_low), high.minimum(object_high))
    union = area(low, high) + area(object_low, object_high) - shared
    hull = area(low.minimum(object_low), high.maximum(object_high))
    return 1 - shared / (union + eps) + (hull - union) / (hull + eps)


def complete_iou(boxes: torch.Tensor, targets: torch.Tensor, eps: float = 1e-7) -> torch.Tensor:
    """CIoU of (..., 4) corners that broadcast. Equations 15 to 17 of the DCN-YOLO paper."""
    low, high = boxes.split(2, dim=-1)
    target_low, target_high = targets.split(2, dim=-1)
    iou = pair_iou(boxes, targets)
    diagonal = (high.maximum(target_high) - low.minimum(target_low)).square().sum(dim=-1)
    apart = (low + high - target_low - target_high).square().sum(dim=-1) / 4
    sides = high - low, target_high - target_low
    angles = [torch.atan(wh[..., 0] / (wh[..., 1] + eps)) for wh in sides]
    v = (2 / math.pi * (angles[0] - angles[1])).square()
    alpha = (v / (1 - iou + v + eps)).detach()
    return iou - apart / (diagonal + eps) - alpha * v
