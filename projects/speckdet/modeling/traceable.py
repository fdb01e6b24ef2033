"""Padding, clipping and NMS with every size kept in tensors, so that they trace to ONNX."""

import torch
from torch.nn import functional as F
from torchvision.ops import nms

#: What a detector's `detect` returns: (N, 4) boxes, (N,) scores and (N,) classes. In place of the
#: boxes, there may be (N, 5) oriented ones or (N, 2) points.
Found = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def pad_to_multiple(images: torch.Tensor, multiple: int) -> torch.Tensor:
    """(N, C, H, W), with zeros to the right and below."""
    height, width = images.shape[2:]
    right, below = ((multiple - side % multiple) % multiple for side in (width, height))
    return F.pad(images, [0, right, 0, below])


def box_limits(height: int, width: int) -> torch.Tensor:
    """(4,) the greatest value of each coordinate of a box in an image of this size."""
    return torch.stack([torch.as_tensor(side) for side in (width, height) * 2]).float()


def clip_boxes(boxes: torch.Tensor, limits: torch.Tensor) -> torch.Tensor:
    return boxes.clamp(min=0).minimum(limits)


def class_nms(
    boxes: torch.Tensor,
    scores: torch.Tensor,
    classes: torch.Tensor,
    limits: torch.Tensor,
    iou: float,
) -> torch.Tensor:
    """The rows that NMS within each class keeps, best first. The boxes lie within `limits`."""
    # Moving the classes apart lets one NMS serve them all.
    return nms(boxes + classes[:, None] * (limits.max() + 1), scores, iou)
