"""Which cells answer for each object, and the loss.

Shapes: N images, G objects in all of them, K classes. No shape depends on a value, so a GPU is
never waited for.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from detectron2.structures import Instances
from torch.nn import functional as F

from speckdet.modeling.box_losses import giou_loss, pair_iou
from speckdet.modeling.processes import mean_over_processes
from specknet.decoding import decode_boxes, neighbours

#: A level takes the objects from this many of its cells long, and the finest also all smaller.
_LEAST_CELLS = 3
#: It leaves to the next level those that are this much longer than that one's least.
_SHARED = 1.34


class Objects(NamedTuple):
    boxes: torch.Tensor  # (G, 4)
    classes: torch.Tensor  # (G,)
    images: torch.Tensor  # (G,)
    #: (G,) how far each box's edges can be trusted, from 0 to 1.
    box_weights: torch.Tensor

    @classmethod
    def of(cls, targets: Sequence[Instances], device: torch.device) -> Self:
        """They travel to the device as one tensor."""
        boxes = torch.cat([target.gt_boxes.tensor for target in targets])
        images = torch.repeat_interleave(torch.tensor([len(target) for target in targets]))
        weights = [
            t.gt_box_weights if t.has("gt_box_weights") else torch.ones(len(t)) for t in targets
        ]
        columns = torch.cat([t.gt_classes for t in targets]), images, torch.cat(weights)
        table = torch.column_stack([boxes, *(c.to(boxes) for c in columns)]).to(device)
        return cls(table[:, :4], table[:, 4].long(), table[:, 5].long(), table[:, 6])


class SpeckLoss:
    """Each object takes the cells near its centre that find it best. Their scores learn how well
    it is placed, so that well-placed boxes rank first, and their boxes learn by GIoU.

    Args:
        cells: How many of the 25 cells around its centre an object takes.
    """

    def __init__(self, cells: int = 6, score_gain: float = 2.0, box_gain: float = 2.0):
        self.cells, self.score_gain, self.box_gain = cells, score_gain, box_gain

    def __call__(
        self, predictions: Sequence[torch.Tensor], strides: Sequence[int], objects: Objects
    ) -> dict[str, torch.Tensor]:
        """`predictions` are (N, H, W, 4 + K) for each level, finest first."""
        length = (objects.boxes[:, 2:] - objects.boxes[:, :2]).amax(dim=1)
        least = [0, *(_LEAST_CELLS * stride for stride in strides[1:]), torch.inf]
        levels = [
            self._level(prediction, stride, objects, (length >= low) & (length < _SHARED * high))
            for prediction, stride, low, high in zip(predictions, strides, least, least[1:])
        ]
        score, box, weight = torch.stack(levels).sum(dim=0)
        norm = mean_over_processes(weight.detach(), least=1)
        return {
            "loss_score": self.score_gain * score / norm,
            "loss_box": self.box_gain * box / norm,
        }

    def _level(
        self, prediction: torch.Tensor, stride: int, objects: Objects, belongs: torch.Tensor
    ) -> torch.Tensor:
        """The sums of the score loss, the box loss and the positives' weights."""
        flat = prediction.flatten(0, 2)
        logits = flat[:, 4:]
        places, cells, weights, quality = self._assign(prediction, stride, objects, belongs)
        slots = places * logits.shape[1] + objects.classes[:, None]
        wanted = flat.new_zeros(logits.numel())
        wanted = wanted.scatter_reduce_(0, slots.flatten(), quality.flatten(), "amax").view_as(
            logits
        )
        entropy = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        score = (entropy * (logits.sigmoid() - wanted).square()).sum()
        boxes = decode_boxes(flat.index_select(0, places.flatten()), cells.flatten(0, 1), stride)
        errors = giou_loss(boxes, objects.boxes[:, None].expand(-1, self.cells, 4).flatten(0, 1))
        box = (errors * (weights * objects.box_weights[:, None]).flatten()).sum()
        return torch.stack([score, box, weights.sum()])

    @torch.no_grad()
    def _assign(
        self, prediction: torch.Tensor, stride: int, objects: Objects, belongs: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        """Per object and cell that it takes: the row in the batch, x and y, a weight, and the
        score to learn. The last two are 0 for a cell that it has lost to another object.
        """
        _, height, width, _ = prediction.shape
        flat, boxes = prediction.flatten(0, 2), objects.boxes[:, None]
        centres, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
        cells = (centres / stride).floor().long() + neighbours(2, flat.device)
        x, y = cells.unbind(2)
        usable = (x >= 0) & (x < width) & (y >= 0) & (y < height) & belongs[:, None]
        places = ((objects.images[:, None] * height + y) * width + x) * usable
        iou = pair_iou(decode_boxes(flat[places, :4], cells, stride), boxes)
        apart = ((cells + 0.5) * stride - centres) / (sides / 4).clamp(min=0.625 * stride)
        scores = flat[places, 4 + objects.classes[:, None]].sigmoid()
        fit = (-apart.square().sum(dim=2) / 2).exp() * (iou + 0.05).square() * scores**0.25
        fit, best = (fit * usable).topk(self.cells, dim=1)
        places, cells = places.gather(1, best), cells.take_along_dim(best[..., None], dim=1)
        # A cell that two objects want goes to the better fit.
        top = fit.new_zeros(len(flat)).scatter_reduce_(0, places.flatten(), fit.flatten(), "amax")
        weights = (fit / fit[:, :1].clamp(min=1e-12)).sqrt() * (fit >= top[places])
        quality = weights * iou.gather(1, best).amax(dim=1, keepdim=True).clamp(min=0.1)
        return places, cells, weights, quality
