"""DCN-YOLO with the inputs and outputs of any Detectron2 detector."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from detectron2.layers import batched_nms
from detectron2.modeling import Backbone, detector_postprocess
from detectron2.structures import Boxes, ImageList, Instances
from torch import nn

from dcn_yolo.head import AnchorHead, decode_boxes
from dcn_yolo.loss import YOLOLoss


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
        self.backbone, self.loss = backbone, loss
        self.in_features, self.strides = list(shapes), [shape.stride for shape in shapes.values()]
        self.head = AnchorHead([shape.channels for shape in shapes.values()], anchors, num_classes)
        self.score_threshold, self.nms_threshold = score_threshold, nms_threshold
        self.max_candidates, self.max_detections = max_candidates, max_detections
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean).view(-1, 1, 1), False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std).view(-1, 1, 1), False)

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        """Each input has an "image" of (C, H, W), and in training its "instances"."""
        if self.training:
            targets = [item["instances"] for item in batched_inputs]
            return self.loss(self._predict(batched_inputs), targets, self.head.anchors, self.strides)
        # CONTEXT pools over the whole map, so no image may be padded to a neighbour's size.
        results = []
        for _, same_size in groupby(batched_inputs, key=lambda item: item["image"].shape):
            group = list(same_size)
            for item, *levels in zip(group, *self._predict(group)):
                results.append({"instances": self._detect(levels, item)})
        return results

    def _predict(self, batched_inputs: list[dict[str, Any]]) -> list[torch.Tensor]:
        images = [(item["image"].to(self.device) - self.pixel_mean) / self.pixel_std for item in batched_inputs]
        features = self.backbone(ImageList.from_tensors(images, self.backbone.size_divisibility).tensor)
        return self.head([features[name] for name in self.in_features])

    def _detect(self, levels: Sequence[torch.Tensor], item: dict[str, Any]) -> Instances:
        """One image's predictions, each (H, W, A, 5 + K). Only cells that can pass are decoded."""
        threshold = max(self.score_threshold, item.get("score_threshold", 0))
        least_logit = torch.tensor(threshold).logit().item() - 1e-3
        boxes, rows = [], []
        for prediction, anchors, stride in zip(levels, self.head.anchors, self.strides):
            y, x, anchor = (prediction[..., 4] >= least_logit).nonzero(as_tuple=True)
            rows.append(prediction[y, x, anchor])
            boxes.append(decode_boxes(rows[-1][:, :4], torch.stack([x, y], dim=1), anchors[anchor], stride))
        probabilities = torch.cat(rows)[:, 4:].sigmoid()
        table = probabilities[:, :1]
        if self.head.num_classes > 1:
            table = table * probabilities[:, 1:]

        row, classes = (table >= threshold).nonzero(as_tuple=True)
        scores, best = table[row, classes].topk(min(len(row), self.max_candidates))
        size = tuple(item["image"].shape[1:])
        found = Instances(size, pred_boxes=Boxes(torch.cat(boxes)[row[best]]), scores=scores, pred_classes=classes[best])
        found.pred_boxes.clip(size)
        kept = batched_nms(found.pred_boxes.tensor, scores, found.pred_classes, self.nms_threshold)
        found = found[kept[: self.max_detections]]
        return detector_postprocess(found, item.get("height", size[0]), item.get("width", size[1]))
