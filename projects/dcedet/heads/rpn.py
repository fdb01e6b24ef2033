"""An RPN whose anchors are labelled by a `WindowedMatcher`, for the whole batch at once.

Shapes: N images, G objects in all of them, A anchors per image, S of those drawn.
"""

import math
from typing import Any

import torch
from detectron2.modeling.proposal_generator import RPN
from detectron2.structures import Boxes, ImageList, Instances
from detectron2.utils.events import get_event_storage
from fvcore.nn import smooth_l1_loss
from torch import nn
from torch.nn import functional as F

from dcedet.heads import sparse_head
from dcedet.heads.proposal_nms import nms_per_image
from dcedet.heads.sampling import Drawn, draw
from dcedet.matching.windowed import AnchorGrid
from speckdet.modeling.deferred_metrics import record
from speckdet.modeling.sync_free import constant

#: AI-TOD's size classes, by their greatest side in px.
_SIZES = {"vt": 8, "t": 16, "s": 32, "m": float("inf")}
#: In steps. Counting the positives makes a GPU wait.
_COVERAGE_PERIOD = 5


class WindowedRPN(RPN):
    """Takes the arguments of Detectron2's `RPN`, with a `WindowedMatcher` as `anchor_matcher`.

    Args:
        test_objectness: At inference, anchors under this probability make no proposal. The work
            then follows the number of objects, and the limits on proposals can be generous.
    """

    def __init__(self, *, test_objectness: float = 0.0, **kwargs: Any):
        super().__init__(**kwargs)
        if self.anchor_boundary_thresh >= 0 or self.box_reg_loss_type != "smooth_l1":
            raise ValueError("anchor_boundary_thresh and other box losses are not supported")
        self.test_objectness = test_objectness
        if test_objectness:  # Start below it, or an untrained model would propose every anchor.
            nn.init.constant_(self.rpn_head.objectness_logits.bias, math.log(test_objectness / 2))

    def forward(
        self,
        images: ImageList,
        features: dict[str, torch.Tensor],
        gt_instances: list[Instances] | None = None,
    ) -> tuple[list[Instances], dict[str, torch.Tensor]]:
        maps = [features[name] for name in self.in_features]
        levels = self.anchor_generator(maps)
        anchors = Boxes.cat(levels).tensor
        logits, deltas = self._predict(maps)

        losses = {}
        if self.training:
            assert gt_instances is not None, "training needs the objects"
            boxes = [instances.gt_boxes.tensor for instances in gt_instances]
            grid = AnchorGrid.of(self.anchor_generator, [x.shape[-2:] for x in maps])
            matches, labels = self.anchor_matcher(grid, boxes)
            objects = torch.cat(boxes)
            if get_event_storage().iter % _COVERAGE_PERIOD == 0:
                _log_coverage(objects, matches[labels == 1])
            drawn = draw(labels.unbind(), self.batch_size_per_image, self.positive_fraction)
            if sparse_head.is_worthwhile(self.rpn_head, maps, self.batch_size_per_image):
                predictions = sparse_head.predict_at(self.rpn_head, maps, drawn.indices)
            else:
                predictions = _take(logits, deltas, drawn.indices)
            losses = self._losses(*predictions, drawn, anchors, matches, objects)
        counts = [len(level) for level in levels]
        return self._propose(anchors, logits, deltas, counts, images.image_sizes), losses

    def _predict(self, maps: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """(N, A) logits and (N, A, 4) deltas."""
        logit_maps, delta_maps = self.rpn_head(maps)
        logits = [x.permute(0, 2, 3, 1).flatten(1) for x in logit_maps]
        deltas = [x.permute(0, 2, 3, 1).reshape(len(x), -1, 4) for x in delta_maps]
        return torch.cat(logits, dim=1).float(), torch.cat(deltas, dim=1).float()

    def _losses(
        self,
        logits: torch.Tensor,  # (N, S)
        deltas: torch.Tensor,  # (N, S, 4)
        drawn: Drawn,
        anchors: torch.Tensor,  # (A, 4)
        matches: torch.Tensor,  # (N, A)
        objects: torch.Tensor,  # (G, 4)
    ) -> dict[str, torch.Tensor]:
        """The RPN's two losses, over the anchors drawn."""
        image, slot = drawn.positive.nonzero(as_tuple=True)
        anchor = drawn.indices[image, slot]
        targets = torch.zeros_like(logits, dtype=torch.float32)
        location, targets[image, slot] = self.fit_positives(
            deltas[image, slot].float(), anchors[anchor], objects[matches[image, anchor]]
        )
        objectness = F.binary_cross_entropy_with_logits(
            logits.float(), targets, drawn.used.float(), reduction="sum"
        )

        get_event_storage().put_scalar("rpn/num_pos_anchors", len(anchor) / len(logits))
        samples = self.batch_size_per_image * len(logits)
        losses = {"loss_rpn_cls": objectness, "loss_rpn_loc": location}
        return {
            name: loss * (self.loss_weight.get(name, 1.0) / samples)
            for name, loss in losses.items()
        }

    def fit_positives(
        self, deltas: torch.Tensor, anchors: torch.Tensor, objects: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Three of (P, 4) to the summed box loss, and the (P,) objectness to learn."""
        targets = self.box2box_transform.get_deltas(anchors, objects)
        loss = smooth_l1_loss(deltas, targets, self.smooth_l1_beta, "sum")
        return loss, torch.ones_like(deltas[:, 0])

    @torch.no_grad()
    def _propose(
        self,
        anchors: torch.Tensor,
        logits: torch.Tensor,
        deltas: torch.Tensor,
        counts: list[int],
        image_sizes: list[tuple[int, int]],
    ) -> list[Instances]:
        """Detectron2's proposals, but only the best anchors of each level are decoded."""
        best = []
        start = 0
        for level in logits.split(counts, dim=1):
            most = min(self.pre_nms_topk[self.training], level.shape[1])
            best.append(start + level.topk(most).indices)
            start += level.shape[1]
        chosen = torch.cat(best, dim=1)
        scores, offsets = _take(logits, deltas, chosen)
        boxes = self.box2box_transform.apply_deltas(
            offsets.flatten(0, 1), anchors[chosen.flatten()]
        )
        boxes = boxes.view(len(logits), -1, 4)

        usable = boxes.isfinite().all(dim=2) & scores.isfinite()
        limits = constant(
            tuple(((width, height) * 2,) for height, width in image_sizes), boxes.device
        )
        boxes = boxes.clamp(min=0).minimum(limits)
        usable &= (boxes[..., 2:] - boxes[..., :2] > self.min_box_size).all(dim=2)
        if not self.training:
            usable &= scores.sigmoid() >= self.test_objectness
        side = max(map(max, image_sizes))
        sizes = [level.shape[1] for level in best]
        kept = nms_per_image(boxes, scores, usable, sizes, side, self.nms_thresh)
        most = self.post_nms_topk[self.training]
        return [
            Instances(
                size,
                proposal_boxes=Boxes(corners[rows[:most]]),
                objectness_logits=logit[rows[:most]],
            )
            for size, corners, logit, rows in zip(image_sizes, boxes, scores, kept)
        ]


def _take(
    logits: torch.Tensor, deltas: torch.Tensor, indices: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    return logits.gather(1, indices), deltas.take_along_dim(indices[..., None], dim=1)


def _log_coverage(objects: torch.Tensor, owners: torch.Tensor) -> None:
    """Positives per object, and the share of objects with one, overall and by size."""
    areas = Boxes(objects).area()
    positives = torch.zeros_like(areas).index_add_(0, owners, torch.ones_like(owners).to(areas))
    sides = [-1, *_SIZES.values()]
    members = {"all": torch.ones_like(areas)} | {
        size: ((areas > low * abs(low)) & (areas <= high**2)).to(areas)
        for size, low, high in zip(_SIZES, sides, sides[1:])
    }
    record(
        {
            f"rpn/{name}/{size}": (member * values).sum() / member.sum()
            for size, member in members.items()
            for name, values in (("positives_per_object", positives), ("covered", positives.sign()))
        }
    )
