"""NMS within each image and level of a batch. N images, C candidates in each."""

from collections.abc import Iterator

import torch
from torchvision.ops import nms

from speckdet.modeling.sync_free import true_rows

#: The work of NMS grows with the square of its boxes, and each call has a cost, such as a wait for
#: the GPU. So levels share a call up to so many boxes, which a CUDA kernel goes through at once.
_BOXES_PER_CALL = {"cuda": 4096, "cpu": 256}


def nms_per_image(
    boxes: torch.Tensor,
    scores: torch.Tensor,
    usable: torch.Tensor,
    level_sizes: list[int],
    side: int,
    iou: float,
) -> tuple[torch.Tensor, ...]:
    """Per image, the indices into C that are kept, best first.

    Args:
        boxes, scores, usable: (N, C, 4), (N, C) and (N, C) bool.
        level_sizes: How many of C each level has, in order.
        side: No coordinate is greater.
    """
    by_level = usable.split(level_sizes, dim=1)
    counts = torch.stack([level.sum(dim=1) for level in by_level], dim=1).flatten().tolist()
    levels = torch.cat(
        [usable.new_full((size,), n, dtype=torch.int64) for n, size in enumerate(level_sizes)]
    )
    images, columns = true_rows(usable, sum(counts))
    places = torch.stack([levels[columns], images] * 2, dim=1)
    boxes = boxes[images, columns]
    scores = scores[images, columns]
    parts = []
    for call in _calls(counts, _BOXES_PER_CALL[boxes.device.type]):
        apart = (places[call] - places[call][:1]) * (side + 1)
        parts.append(call.start + nms(boxes[call] + apart, scores[call], iou))
    kept = torch.cat(parts)
    kept = kept[scores[kept].argsort(descending=True, stable=True)]
    images, order = images[kept].sort(stable=True)
    ends = torch.searchsorted(images, torch.arange(1, len(usable), device=images.device))
    return columns[kept[order]].tensor_split(ends.tolist())


def _calls(counts: list[int], most: int) -> Iterator[slice]:
    """Runs of whole groups of these sizes, each of one group or else of at most `most` rows."""
    start = end = 0
    for count in counts:
        if end > start and end + count - start > most:
            yield slice(start, end)
            start = end
        end += count
    yield slice(start, end)
