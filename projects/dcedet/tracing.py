"""Faster R-CNN's inference with every size and count kept in tensors, so that it traces to ONNX.

Detectron2's own would freeze the number of proposals into the graph.
"""

import torch
from detectron2.modeling import GeneralizedRCNN, StandardROIHeads
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.poolers import assign_boxes_to_levels
from detectron2.modeling.proposal_generator import RPN
from detectron2.structures import Boxes
from torch.nn import functional as F
from torchvision.ops import nms

from dcedet.heads.quality import QualityOutputLayers
from speckdet.modeling.traceable import Found, box_limits, class_nms, clip_boxes, pad_to_multiple

Pair = tuple[torch.Tensor, torch.Tensor]


def detect(model: GeneralizedRCNN, image: torch.Tensor, threshold: torch.Tensor) -> Found:
    """(1, C, H, W) to boxes, scores and classes."""
    normalised = (image - model.pixel_mean) / model.pixel_std
    features = model.backbone(pad_to_multiple(normalised, model.backbone.size_divisibility))
    limits = box_limits(*image.shape[2:])
    proposals, objectness = _propose(model.proposal_generator, features, limits)
    heads = model.roi_heads
    predictor = model.roi_heads.box_predictor
    # One more box keeps the second stage from ever being empty, which ONNX can't reshape.
    proposals = torch.cat([proposals, limits[None] * 0])
    objectness = torch.cat([objectness, limits[:1] * 0])
    pooled, order = _pool(heads, features, proposals)
    proposals = proposals[order]
    objectness = objectness[order]
    real = proposals[:, 2] > proposals[:, 0]
    logits, deltas = predictor(heads.box_head(pooled))
    boxes = _decode(
        predictor.box2box_transform, deltas.unflatten(1, (-1, 4)), proposals[:, None], limits
    )
    table = logits.softmax(dim=1)[:, :-1]
    if isinstance(predictor, QualityOutputLayers):
        table = predictor.rescore(table, objectness)

    passed = (table > predictor.test_score_thresh) & (table >= threshold) & real[:, None]
    row, classes = passed.nonzero().unbind(1)
    boxes = boxes.expand(-1, heads.num_classes, -1)[row, classes]
    scores = table[row, classes]
    kept = class_nms(boxes, scores, classes, limits, predictor.test_nms_thresh)[
        : predictor.test_topk_per_image
    ]
    return boxes[kept], scores[kept], classes[kept]


def _propose(rpn: RPN, features: dict[str, torch.Tensor], limits: torch.Tensor) -> Pair:
    """Boxes, and their objectness logits."""
    maps = [features[name] for name in rpn.in_features]
    boxes = []
    scores = []
    for anchors, logits, deltas in zip(rpn.anchor_generator(maps), *rpn.rpn_head(maps)):
        logits = logits.permute(0, 2, 3, 1).flatten()
        deltas = deltas.permute(0, 2, 3, 1).reshape(-1, 4)
        best = (logits.sigmoid() >= getattr(rpn, "test_objectness", 0)).nonzero()[:, 0]
        best = best[logits[best].argsort(descending=True)[: rpn.pre_nms_topk[False]]]
        level = _decode(rpn.box2box_transform, deltas[best], anchors.tensor[best], limits)
        sides = level[:, 2:] - level[:, :2]
        large = (sides[:, 0].minimum(sides[:, 1]) > rpn.min_box_size).nonzero()[:, 0]
        kept = large[nms(level[large], logits[best][large].sigmoid(), rpn.nms_thresh)]
        boxes.append(level[kept])
        scores.append(logits[best][kept])
    best = torch.cat(scores).argsort(descending=True)[: rpn.post_nms_topk[False]]
    return torch.cat(boxes)[best], torch.cat(scores)[best]


def _pool(heads: StandardROIHeads, features: dict[str, torch.Tensor], boxes: torch.Tensor) -> Pair:
    """Features in the order of their levels, and that order."""
    pooler = heads.box_pooler
    levels = assign_boxes_to_levels(
        [Boxes(boxes)],
        pooler.min_level,
        pooler.max_level,
        pooler.canonical_box_size,
        pooler.canonical_level,
    )
    groups = [(levels == level).nonzero()[:, 0] for level in range(len(pooler.level_poolers))]
    pooled = [
        align(features[name], F.pad(boxes[group], [1, 0]))
        for align, name, group in zip(pooler.level_poolers, heads.box_in_features, groups)
    ]
    return torch.cat(pooled), torch.cat(groups)


def _decode(
    transform: Box2BoxTransform, deltas: torch.Tensor, boxes: torch.Tensor, limits: torch.Tensor
) -> torch.Tensor:
    """Apply (..., 4) deltas to boxes that broadcast with them, and clip. Sound on empty input."""
    deltas = deltas / torch.tensor(transform.weights)
    sides = boxes[..., 2:] - boxes[..., :2]
    centres = boxes[..., :2] + (deltas[..., :2] + 0.5) * sides
    halves = deltas[..., 2:].clamp(max=transform.scale_clamp).exp() * sides / 2
    return clip_boxes(torch.cat([centres - halves, centres + halves], dim=-1), limits)
