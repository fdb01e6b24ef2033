"""The loss: BCE for objectness and class, CIoU for boxes. Equations 9 to 19."""

from collections.abc import Sequence

import torch
from detectron2.structures import Instances
from torch.nn import functional as F

from dcn_yolo.assignment import assign
from dcn_yolo.head import decode_boxes
from speckdet.modeling.box_losses import complete_iou
from speckdet.modeling.deferred_metrics import record
from speckdet.modeling.inputs import object_columns
from speckdet.modeling.processes import mean_over_processes


class YOLOLoss:
    """
    Args:
        box_gain, objectness_gain, class_gain: The weights in equation 19. The class loss is summed
            over classes and divided by 80, so that a gain means the same for any number of them.
        balance: The weight of each level's mean objectness loss, finest first.
        max_ratio: How many times wider, narrower, taller or flatter than its anchor a box may be.
        scale: A factor on all three. SGD's rate of 0.01 expects the batch size here.
    """

    def __init__(
        self,
        box_gain: float,
        objectness_gain: float,
        class_gain: float,
        balance: Sequence[float] = (4.0, 1.0, 0.4, 0.1),
        max_ratio: float = 4.0,
        scale: float = 1.0,
    ):
        self.gains = {"loss_box": box_gain, "loss_obj": objectness_gain, "loss_cls": class_gain}
        self.balance = balance
        self.max_ratio = max_ratio
        self.scale = scale

    def __call__(
        self,
        predictions: Sequence[torch.Tensor],
        targets: Sequence[Instances],
        anchors: torch.Tensor,
        strides: Sequence[int],
    ) -> dict[str, torch.Tensor]:
        """`predictions` and `anchors` are the head's; `targets` has one entry per image."""
        if len(self.balance) < len(predictions):
            raise ValueError("balance needs a weight for each level")
        boxes, classes, images = object_columns(targets, anchors.device)
        sizes = [prediction.shape[1:3] for prediction in predictions]
        positives = assign(boxes, anchors, strides, sizes, self.max_ratio)
        totals = torch.stack([level.taken.sum() for level in positives]).float()
        counts = mean_over_processes(totals, least=1)

        box_loss = objectness_loss = class_loss = anchors.new_zeros(())
        for level, (prediction, (cells, taken)) in enumerate(zip(predictions, positives)):
            _, height, width, per_cell, outputs = prediction.shape
            places = (images[:, None] * height + cells[..., 1]) * width + cells[..., 0]
            rows = (
                places[..., None] * per_cell + torch.arange(per_cell, device=boxes.device)
            ).flatten()
            flat = prediction.reshape(-1, outputs)
            count = counts[level]
            chosen = flat.index_select(0, rows).view(*taken.shape, outputs)

            decoded = decode_boxes(
                chosen[..., :4], cells[:, :, None], anchors[level], strides[level]
            )
            quality = complete_iou(decoded, boxes[:, None, None])
            box_loss = box_loss + ((1 - quality) * taken).sum() / count
            # Objectness learns the box's quality; where objects share a cell, the best one's.
            best_quality = flat.new_zeros(len(flat))
            best_quality.scatter_reduce_(0, rows, (quality.detach() * taken).flatten(), "amax")
            objectness = F.binary_cross_entropy_with_logits(flat[:, 4], best_quality)
            objectness_loss = objectness_loss + self.balance[level] * objectness
            if outputs > 6:  # With one class, objectness says it all.
                logits = chosen[..., 5:]
                is_class = classes[:, None, None, None] == torch.arange(
                    outputs - 5, device=boxes.device
                )
                total = F.binary_cross_entropy_with_logits(
                    logits,
                    is_class.expand_as(logits).float(),
                    taken[..., None].float(),
                    reduction="sum",
                )
                class_loss = class_loss + total / (80 * count)

        if len(boxes):
            record({"head/positives_per_object": totals.sum() / len(boxes)})
        losses = box_loss, objectness_loss, class_loss
        return {
            name: self.scale * gain * loss for (name, gain), loss in zip(self.gains.items(), losses)
        }
