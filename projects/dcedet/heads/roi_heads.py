"""Detectron2's box head, with proposals sampled for the whole batch at once."""

from typing import Any

import torch
from detectron2.modeling import StandardROIHeads
from detectron2.modeling.poolers import ROIPooler, assign_boxes_to_levels
from detectron2.modeling.roi_heads import FastRCNNOutputLayers
from detectron2.structures import Boxes, ImageList, Instances, pairwise_iou
from torch.nn import functional as F

from dcedet.heads.sampling import draw, sampled_columns, uniform_per_image
from speckdet.modeling.deferred_metrics import record
from speckdet.modeling.inputs import image_numbers
from speckdet.modeling.sync_free import true_rows

#: Objects are compared with the proposals this many at a time, which bounds the memory.
_CHUNK = 128


class BatchedROIHeads(StandardROIHeads):
    """For boxes only. Of `proposal_matcher`, it uses the one threshold on IoU.

    Args:
        jittered_copies: How many disturbed copies of each object join the proposals in training.
            They teach the head to refine boxes from the first step, before the RPN finds any.
    """

    def __init__(self, *, jittered_copies: int = 0, **kwargs: Any):
        super().__init__(**kwargs)
        self.jittered_copies = jittered_copies
        matcher = self.proposal_matcher
        if list(matcher.labels) != [0, 1] or matcher.allow_low_quality_matches:
            raise ValueError("the proposal matcher must be one plain threshold")

    def forward(
        self,
        images: ImageList,
        features: dict[str, torch.Tensor],
        proposals: list[Instances],
        targets: list[Instances] | None = None,
    ) -> tuple[list[Instances], dict[str, torch.Tensor]]:
        results, losses = super().forward(images, features, proposals, targets)
        # From a mean over the proposals drawn to a mean over the quota, which is the same in every
        # process, so that the mean over processes is the whole batch's.
        filled = sum(map(len, results)) / (len(results) * self.batch_size_per_image)
        return results, {name: loss * filled for name, loss in losses.items()}

    def _forward_box(self, features: dict[str, torch.Tensor], proposals: list[Instances]) -> Any:
        """Detectron2's own gives the same losses, but waits for a GPU a dozen times."""
        if not self.training or self.train_on_pred_boxes:
            return super()._forward_box(features, proposals)
        maps = [features[name] for name in self.box_in_features]
        pooled = _pool(self.box_pooler, maps, [image.proposal_boxes.tensor for image in proposals])
        predictor = self.box_predictor
        logits, deltas = predictions = predictor(self.box_head(pooled))
        if type(predictor) is not FastRCNNOutputLayers or not len(logits):
            return predictor.losses(predictions, proposals)
        classes, boxes, objects = sampled_columns(proposals)
        right = logits.argmax(dim=1) == classes
        is_object = classes < self.num_classes
        record(
            {
                "fast_rcnn/cls_accuracy": right.float().mean(),
                "fast_rcnn/fg_cls_accuracy": (right & is_object).sum() / is_object.sum(),
            }
        )
        losses = {
            "loss_cls": F.cross_entropy(logits, classes),
            "loss_box_reg": predictor.box_reg_loss(boxes, objects, deltas, classes),
        }
        return {name: loss * predictor.loss_weight.get(name, 1.0) for name, loss in losses.items()}

    @torch.no_grad()
    def label_and_sample_proposals(
        self, proposals: list[Instances], targets: list[Instances]
    ) -> list[Instances]:
        boxes = [proposal.proposal_boxes for proposal in proposals]
        if self.proposal_append_gt:
            boxes = [
                Boxes.cat([candidates, target.gt_boxes])
                for candidates, target in zip(boxes, targets)
            ]
        if self.jittered_copies:
            shapes = [(self.jittered_copies, len(target), 4) for target in targets]
            noise = uniform_per_image(shapes, boxes[0].device)
            boxes = [
                Boxes.cat([candidates, _jitter(t.gt_boxes, u)])
                for candidates, t, u in zip(boxes, targets, noise)
            ]
        best = [
            _best_objects(target.gt_boxes, candidates) for candidates, target in zip(boxes, targets)
        ]
        labels = [(iou >= self.proposal_matcher.thresholds[1]).to(torch.int8) for iou, _ in best]
        drawn = draw(labels, self.batch_size_per_image, self.positive_fraction)
        counts = drawn.used.sum(dim=1).tolist()
        used = true_rows(drawn.used, sum(counts))
        chosen, positive = (x[used].split(counts) for x in (drawn.indices, drawn.positive))

        sampled = []
        for candidates, target, (_, owners), rows, hit in zip(
            boxes, targets, best, chosen, positive
        ):
            classes = torch.full_like(rows, self.num_classes)
            instances = Instances(
                target.image_size, proposal_boxes=candidates[rows], gt_classes=classes
            )
            if len(target):
                instances.gt_classes = target.gt_classes[owners[rows]].where(hit, classes)
                instances.gt_boxes = target.gt_boxes[owners[rows]]
            sampled.append(instances)
        return sampled


def _pool(pooler: ROIPooler, maps: list[torch.Tensor], boxes: list[torch.Tensor]) -> torch.Tensor:
    corners = torch.cat(boxes)
    rows = torch.cat([image_numbers(boxes)[:, None].to(corners), corners], dim=1)
    if len(maps) == 1:
        return pooler.level_poolers[0](maps[0], rows)
    levels, order = assign_boxes_to_levels(
        [Boxes(corners)],
        pooler.min_level,
        pooler.max_level,
        pooler.canonical_box_size,
        pooler.canonical_level,
    ).sort(stable=True)
    ends = torch.searchsorted(levels, torch.arange(1, len(maps), device=levels.device))
    parts = zip(pooler.level_poolers, maps, rows[order].tensor_split(ends.tolist()))
    return torch.cat([align(level, part) for align, level, part in parts]).index_select(
        0, order.argsort()
    )


def _jitter(objects: Boxes, uniform: torch.Tensor) -> Boxes:
    """(copies, G, 4) random numbers move each edge by up to a quarter of the box's side."""
    sides = (objects.tensor[:, 2:] - objects.tensor[:, :2]).repeat(1, 2)
    return Boxes((objects.tensor + (uniform - 0.5) / 2 * sides).flatten(0, 1))


def _best_objects(objects: Boxes, proposals: Boxes) -> tuple[torch.Tensor, torch.Tensor]:
    """Each proposal's greatest IoU, and that object's index. Both are 0 with no objects."""
    best = proposals.tensor.new_zeros(len(proposals))
    owners = torch.zeros_like(best, dtype=torch.int64)
    for start in range(0, len(objects), _CHUNK):
        iou, index = pairwise_iou(objects[start : start + _CHUNK], proposals).max(dim=0)
        best, owners = best.maximum(iou), (index + start).where(iou > best, owners)
    return best, owners
