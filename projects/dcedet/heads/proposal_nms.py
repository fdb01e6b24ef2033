"""NMS within each image and level of a batch. N images, C candidates in each."""

import torch
from torchvision.ops import nms

from speckdet.modeling.sync_free import true_rows

#: Each call of NMS waits for a GPU, and its work grows with the square of its boxes. So a GPU takes
#: a batch in so many calls, and a CPU image by image.
_GPU_CALLS = 3
#: But a call takes at most so many boxes, in inference and in training. The kernel fails at
#: 393,000.
_MOST_BOXES = (30_000, 300_000)


def nms_per_image(
    boxes: torch.Tensor,
    scores: torch.Tensor,
    levels: torch.Tensor,
    usable: torch.Tensor,
    side: int,
    iou: float,
    training: bool,
) -> tuple[torch.Tensor, ...]:
    """Per image, the indices into C that are kept, best first.

    Args:
        boxes, scores, usable: (N, C, 4), (N, C) and (N, C) bool. `levels` are (C,).
        side: No coordinate is greater.
    """
    counts = usable.sum(dim=1).tolist()
    count = len(boxes)
    images, columns = true_rows(usable, sum(counts))
    fitting = max(1, _MOST_BOXES[training] // max(1, *counts))
    together = min(-(-count // _GPU_CALLS), fitting) if boxes.device.type == "cuda" else 1
    apart = torch.stack([levels[columns], images % together] * 2, dim=1) * (side + 1)
    boxes = boxes[images, columns] + apart
    scores = scores[images, columns]
    parts = []
    start = 0
    for first in range(0, count, together):
        end = start + sum(counts[first : first + together])
        parts.append(start + nms(boxes[start:end], scores[start:end], iou))
        start = end
    kept = torch.cat(parts)
    images, order = images[kept].sort(stable=True)
    ends = torch.searchsorted(images, torch.arange(1, count, device=images.device))
    return columns[kept[order]].tensor_split(ends.tolist())
