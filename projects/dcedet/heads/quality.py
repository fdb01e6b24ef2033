"""Both stages, with scores that say how well a box fits. Not in the paper; the preset uses them.

One pixel costs a tiny box much of its IoU, so ranking the well-placed boxes first is a large part
of AP.
"""

import torch
from detectron2.modeling.roi_heads import FastRCNNOutputLayers
from detectron2.structures import Instances
from torch.nn import functional as F

from dcedet.heads.rpn import WindowedRPN
from dcedet.heads.sampling import sampled_columns
from speckdet.modeling.box_losses import giou_loss

#: The refined box's GIoU at which its class's target leaves 0, and at which it reaches 1.
_POOR, _PERFECT = 0.25, 0.9
#: The GIoU at which a proposal's target reaches 1, and a floor that keeps a poor one proposed.
_GOOD_PROPOSAL, _LEAST_OBJECTNESS = 0.85, 0.2


class QualityRPN(WindowedRPN):
    """Trains boxes by GIoU, and each positive's objectness towards its proposal's GIoU."""

    def fit_positives(
        self, deltas: torch.Tensor, anchors: torch.Tensor, objects: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if not len(deltas):  # apply_deltas can't shape an empty result.
            return deltas.sum(), deltas.new_zeros(0)
        boxes = self.box2box_transform.apply_deltas(deltas, anchors)
        errors = giou_loss(boxes, objects)
        return errors.sum(), ((1 - errors.detach()) / _GOOD_PROPOSAL).clamp(_LEAST_OBJECTNESS, 1)


class QualityOutputLayers(FastRCNNOutputLayers):
    """Trains boxes by GIoU, and each positive's class towards its refined box's quality.

    A score is the class's probability times the root of the proposal's objectness. The head trains
    on each crop's best few proposals, so it is no judge of those that the RPN doubts.
    """

    @staticmethod
    def rescore(probabilities: torch.Tensor, objectness_logits: torch.Tensor) -> torch.Tensor:
        """(R, K) and (R,) to (R, K)."""
        return probabilities * objectness_logits.sigmoid().sqrt()[:, None]

    def predict_probs(
        self, predictions: tuple[torch.Tensor, torch.Tensor], proposals: list[Instances]
    ) -> list[torch.Tensor]:
        tables = super().predict_probs(predictions, proposals)
        return [
            self.rescore(table, image.objectness_logits) for table, image in zip(tables, proposals)
        ]

    def losses(
        self, predictions: tuple[torch.Tensor, torch.Tensor], proposals: list[Instances]
    ) -> dict[str, torch.Tensor]:
        logits, deltas = (part.float() for part in predictions)  # Autocast makes them 16 bits.
        classes, boxes, objects = sampled_columns(proposals)
        rows = (classes < self.num_classes).nonzero()[:, 0]
        per_class = deltas.unflatten(1, (-1, 4)).expand(-1, self.num_classes, -1)
        box_loss = deltas[:0].sum()
        quality = logits.new_zeros(len(logits))
        if len(rows):
            refined = self.box2box_transform.apply_deltas(
                per_class[rows, classes[rows]], boxes[rows]
            )
            errors = giou_loss(refined, objects[rows])
            box_loss = errors.sum()
            quality[rows] = ((1 - errors.detach() - _POOR) / (_PERFECT - _POOR)).clamp(0, 1)

        targets = torch.zeros_like(logits).scatter_(1, classes[:, None], quality[:, None])
        targets[:, -1] = 1 - quality
        losses = {
            "loss_cls": F.cross_entropy(logits, targets, reduction="sum"),
            "loss_box_reg": box_loss,
        }
        return {
            name: loss * self.loss_weight.get(name, 1.0) / max(len(logits), 1)
            for name, loss in losses.items()
        }
