"""DCN-YOLO with the inputs and outputs of any Detectron2 detector."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from detectron2.modeling import Backbone, detector_postprocess
from detectron2.structures import Boxes, Instances
from torch import nn
from torch.nn import functional as F
from torchvision.ops import nms

from dcn_yolo.head import AnchorHead, decode_boxes
from dcn_yolo.loss import YOLOLoss

Found = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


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
            return self.loss(
                self._predict(batched_inputs), targets, self.head.anchors, self.strides
            )
        # CONTEXT pools over the whole map, so no image may be padded to a neighbour's size.
        results = []
        for _, same_size in groupby(batched_inputs, key=lambda item: item["image"].shape):
            group = list(same_size)
            for item, *levels in zip(group, *self._predict(group)):
                height, width = item["image"].shape[1:]
                threshold = torch.tensor(float(item.get("score_threshold", 0)), device=self.device)
                boxes, scores, classes = self._select(levels, height, width, threshold)
                found = Instances(
                    (height, width), pred_boxes=Boxes(boxes), scores=scores, pred_classes=classes
                )
                size = item.get("height", height), item.get("width", width)
                results.append({"instances": detector_postprocess(found, *size)})
        return results

    def detect(self, image: torch.Tensor, threshold: torch.Tensor) -> Found:
        """Inference on tensors alone, for export: (1, C, H, W) to boxes, scores and classes."""
        height, width = image.shape[2:]
        multiple = self.backbone.size_divisibility
        right, below = ((multiple - side % multiple) % multiple for side in (width, height))
        levels = self._network(
            F.pad((image - self.pixel_mean) / self.pixel_std, [0, right, 0, below])
        )
        return self._select([level[0] for level in levels], height, width, threshold)

    def _predict(self, batched_inputs: list[dict[str, Any]]) -> list[torch.Tensor]:
        """Normalises whole rows straight into a padded, channels-last batch.

        Doing it by channel, and copying between layouts, took a fifth of the preset's time.
        """
        images = [item["image"].to(self.device) for item in batched_inputs]
        multiple, channels = self.backbone.size_divisibility, len(self.pixel_mean)
        height, width = (
            -(-max(x.shape[axis] for x in images) // multiple) * multiple for axis in (1, 2)
        )
        batch = self.pixel_mean.new_zeros(len(images), height, width * channels)
        mean, std = (values.flatten().repeat(width) for values in (self.pixel_mean, self.pixel_std))
        for image, slot in zip(images, batch):
            rows = image.permute(1, 2, 0).flatten(1)
            length = rows.shape[1]
            slot[: len(rows), :length].copy_(rows).sub_(mean[:length]).div_(std[:length])
        return self._network(batch.unflatten(2, (width, channels)).permute(0, 3, 1, 2))

    def _network(self, images: torch.Tensor) -> list[torch.Tensor]:
        features = self.backbone(images)
        return self.head([features[name] for name in self.in_features])

    def _select(
        self, levels: Sequence[torch.Tensor], height: int, width: int, threshold: torch.Tensor
    ) -> Found:
        """One image's predictions, each (H, W, A, 5 + K). Only cells that can pass are decoded."""
        threshold = threshold.clamp(min=self.score_threshold)
        least_logit = (threshold / (1 - threshold)).log() - 1e-3
        decoded, rows = [], []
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
        row, classes = row[best], classes[best]
        limits = torch.stack([torch.as_tensor(side) for side in (width, height) * 2]).to(table)
        boxes, scores = torch.cat(decoded)[row].clamp(min=0).minimum(limits), table[row, classes]
        # Moving the classes apart lets one NMS serve them all.
        kept = nms(boxes + classes[:, None] * (limits.max() + 1), scores, self.nms_threshold)
        kept = kept[: self.max_detections]
        return boxes[kept], scores[kept], classes[kept]
