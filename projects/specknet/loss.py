"""Which cells answer for each object, and the loss.

Shapes: N images, G objects in all of them, K classes. No shape depends on a value, so a GPU is
never waited for.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from detectron2.structures import Instances
from torch.nn import functional as F

from speckdet.modeling.inputs import object_columns
from speckdet.modeling.processes import mean_over_processes
from specknet.decoding import neighbours
from specknet.shapes import Upright

#: A level takes the objects from this many of its cells long, and the finest also all smaller.
_LEAST_CELLS = 3
#: It leaves to the next level those that are this much longer than that one's least.
_SHARED = 1.34


class Objects(NamedTuple):
    rows: torch.Tensor  # (G, 4) or (G, 5)
    classes: torch.Tensor  # (G,)
    images: torch.Tensor  # (G,)
    #: (G,) how far each box's edges can be trusted, from 0 to 1.
    box_weights: torch.Tensor

    @classmethod
    def of(cls, targets: Sequence[Instances], shape: Upright, device: torch.device) -> Self:
        geometry, classes, images = object_columns(targets, device)
        if all(target.has("gt_box_weights") for target in targets):
            weights = torch.cat([target.gt_box_weights for target in targets]).to(device)
        else:
            weights = torch.ones_like(geometry[:, 0])
        return cls(shape.targets(geometry), classes, images, weights)


class SpeckLoss:
    """Each object takes the cells near its centre that find it best. Their scores learn how well
    it is placed, so that well-placed shapes rank first, and their shapes learn by IoU.

    Args:
        cells: How many of the 25 cells around its centre an object takes.
    """

    def __init__(self, cells: int = 6, score_gain: float = 2.0, box_gain: float = 2.0):
        self.cells = cells
        self.score_gain = score_gain
        self.box_gain = box_gain

    def __call__(
        self,
        predictions: Sequence[torch.Tensor],
        strides: Sequence[int],
        shape: Upright,
        objects: Objects,
    ) -> dict[str, torch.Tensor]:
        """`predictions` are (N, H, W, S + K) for each level, finest first."""
        length = shape.centres_and_sides(objects.rows)[1].amax(dim=1)
        least = [0, *(_LEAST_CELLS * stride for stride in strides[1:]), torch.inf]
        levels = [
            self._level(
                prediction, stride, shape, objects, (length >= low) & (length < _SHARED * high)
            )
            for prediction, stride, low, high in zip(predictions, strides, least, least[1:])
        ]
        score, box, weight = torch.stack(levels).sum(dim=0)
        norm = mean_over_processes(weight.detach(), least=1)
        return {
            "loss_score": self.score_gain * score / norm,
            "loss_box": self.box_gain * box / norm,
        }

    def _level(
        self,
        prediction: torch.Tensor,
        stride: int,
        shape: Upright,
        objects: Objects,
        belongs: torch.Tensor,
    ) -> torch.Tensor:
        """The sums of the score loss, the box loss and the positives' weights."""
        flat = prediction.flatten(0, 2)
        logits = flat[:, shape.outputs :]
        places, cells, weights, quality = self._assign(prediction, stride, shape, objects, belongs)
        slots = places * logits.shape[1] + objects.classes[:, None]
        targets = flat.new_zeros(logits.numel())
        targets = targets.scatter_reduce_(0, slots.flatten(), quality.flatten(), "amax").view_as(
            logits
        )
        entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        score = (entropy * (logits.sigmoid() - targets).square()).sum()
        codes = shape.decode(flat.index_select(0, places.flatten()), cells.flatten(0, 1), stride)
        errors = shape.errors(codes, objects.rows[:, None].expand(-1, self.cells, -1).flatten(0, 1))
        box = (errors * (weights * objects.box_weights[:, None]).flatten()).sum()
        return torch.stack([score, box, weights.sum()])

    @torch.no_grad()
    def _assign(
        self,
        prediction: torch.Tensor,
        stride: int,
        shape: Upright,
        objects: Objects,
        belongs: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        """Per object and cell that it takes: the row in the batch, x and y, a weight, and the
        score to learn. The last two are 0 for a cell that it has lost to another object.
        """
        _, height, width, _ = prediction.shape
        flat = prediction.flatten(0, 2)
        rows = objects.rows[:, None]
        centres, sides = shape.centres_and_sides(rows)
        cells = (centres / stride).floor().long() + neighbours(2, flat.device)
        x, y = cells.unbind(2)
        usable = (x >= 0) & (x < width) & (y >= 0) & (y < height) & belongs[:, None]
        places = ((objects.images[:, None] * height + y) * width + x) * usable
        iou = shape.iou(
            shape.rows(shape.decode(flat[places, : shape.outputs], cells, stride)), rows
        )
        apart = ((cells + 0.5) * stride - centres) / (sides / 4).clamp(min=0.625 * stride)
        scores = flat[places, shape.outputs + objects.classes[:, None]].sigmoid()
        fit = (-apart.square().sum(dim=2) / 2).exp() * (iou + 0.05).square() * scores**0.25
        fit, best = (fit * usable).topk(self.cells, dim=1)
        places = places.gather(1, best)
        cells = cells.take_along_dim(best[..., None], dim=1)
        # A cell that two objects want goes to the better fit.
        top = fit.new_zeros(len(flat)).scatter_reduce_(0, places.flatten(), fit.flatten(), "amax")
        weights = (fit / fit[:, :1].clamp(min=1e-12)).sqrt() * (fit >= top[places])
        quality = weights * iou.gather(1, best).amax(dim=1, keepdim=True).clamp(min=0.1)
        return places, cells, weights, quality
