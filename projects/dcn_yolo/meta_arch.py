"""DCN-YOLO with the inputs and outputs of any Detectron2 detector."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.modeling import Backbone
from torch import nn

from dcn_yolo.head import AnchorHead, decode_boxes
from dcn_yolo.loss import YOLOLoss
from speckdet.modeling.inputs import normalised_batch, output_for, same_size_groups
from speckdet.modeling.traceable import Found, box_limits, class_nms, clip_boxes, pad_to_multiple


class DCNYOLO(nn.Module):
    """
    Args:
        backbone: Each of its outputs gets a head.
        anchors: (levels, anchors per cell, 2) widths and heights in px.
        score_threshold: The least objectness times class probability that is reported. An input's
            own "score_threshold" can raise it, which saves decoding and NMS.
        max_candidates, max_detections: The most boxes per image before NMS, and after.
    """

    pixel_mean: torch.Tensor
    pixel_std: torch.Tensor

    def __init__(
        self,
        *,
        backbone: Backbone,
        anchors: Sequence[Sequence[Sequence[float]]],
        num_classes: int,
        loss: YOLOLoss,
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        score_threshold: float = 0.01,
        nms_threshold: float = 0.5,
        max_candidates: int = 100_000,
        max_detections: int = 10_000,
    ):
        super().__init__()
        shapes = backbone.output_shape()
        self.backbone = backbone
        self.loss = loss
        self.in_features = list(shapes)
        self.strides = [shape.stride for shape in shapes.values()]
        self.head = AnchorHead([shape.channels for shape in shapes.values()], anchors, num_classes)
        self.score_threshold = score_threshold
        self.nms_threshold = nms_threshold
        self.max_candidates = max_candidates
        self.max_detections = max_detections
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean).view(-1, 1, 1), False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std).view(-1, 1, 1), False)

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        """Each input has an "image" of (C, H, W), and in training its "instances"."""
        if self.training:
            targets = [item["instances"] for item in batched_inputs]
            return self.loss(
                self._predict(batched_inputs), targets, self.head.anchors, self.strides
            )
        # CONTEXT pools over the whole map, so no image may be padded to a neighbour's size.
        results = []
        for group in same_size_groups(batched_inputs):
            for item, *levels in zip(group, *self._predict(group)):
                height, width = item["image"].shape[1:]
                threshold = self.pixel_mean.new_full((), float(item.get("score_threshold", 0)))
                results.append(output_for(item, self._select(levels, height, width, threshold)))
        return results

    def detect(self, image: torch.Tensor, threshold: torch.Tensor) -> Found:
        """Inference on tensors alone, for export: (1, C, H, W) to boxes, scores and classes."""
        height, width = image.shape[2:]
        normalised = (image - self.pixel_mean) / self.pixel_std
        levels = self._network(pad_to_multiple(normalised, self.backbone.size_divisibility))
        return self._select([level[0] for level in levels], height, width, threshold)

    def _predict(self, batched_inputs: list[dict[str, Any]]) -> list[torch.Tensor]:
        multiple = self.backbone.size_divisibility
        return self._network(
            normalised_batch(batched_inputs, self.pixel_mean, self.pixel_std, multiple)
        )

    def _network(self, images: torch.Tensor) -> list[torch.Tensor]:
        features = self.backbone(images)
        return self.head([features[name] for name in self.in_features])

    def _select(
        self, levels: Sequence[torch.Tensor], height: int, width: int, threshold: torch.Tensor
    ) -> Found:
        """One image's predictions, each (H, W, A, 5 + K). Only cells that can pass are decoded."""
        threshold = threshold.clamp(min=self.score_threshold)
        least_logit = (threshold / (1 - threshold)).log() - 1e-3
        decoded = []
        rows = []
        for prediction, anchors, stride in zip(levels, self.head.anchors, self.strides):
            y, x, anchor = (prediction[..., 4] >= least_logit).nonzero().unbind(1)
            rows.append(prediction[y, x, anchor])
            decoded.append(
                decode_boxes(rows[-1][:, :4], torch.stack([x, y], dim=1), anchors[anchor], stride)
            )
        probabilities = torch.cat(rows)[:, 4:].sigmoid()
        table = probabilities[:, :1]
        if self.head.num_classes > 1:
            table = table * probabilities[:, 1:]

        row, classes = (table >= threshold).nonzero().unbind(1)
        best = table[row, classes].argsort(descending=True)[: self.max_candidates]
        row = row[best]
        classes = classes[best]
        limits = box_limits(height, width).to(table)
        boxes = clip_boxes(torch.cat(decoded)[row], limits)
        scores = table[row, classes]
        kept = class_nms(boxes, scores, classes, limits, self.nms_threshold)
        kept = kept[: self.max_detections]
        return boxes[kept], scores[kept], classes[kept]
