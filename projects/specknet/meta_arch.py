"""SpeckNet with the inputs and outputs of any Detectron2 detector."""

import math
from typing import Any

import torch
from detectron2.modeling import Backbone
from torch import nn

from speckdet.modeling.class_layers import ClassRows
from speckdet.modeling.inputs import Inputs, normalised_batch, output_for, same_size_groups
from speckdet.modeling.traceable import Found, box_limits, pad_to_multiple
from speckdet.structures.kinds import Kind
from specknet.decoding import candidates
from specknet.loss import Objects, SpeckLoss
from specknet.shapes import Oriented, Points, Upright

#: Scores start here, so that the background doesn't swamp the first steps.
_PRIOR = 0.01
#: In px. What is centred further beyond the image's edge was seen in its padding.
_EDGE = 1


class SpeckNet(nn.Module):
    """An anchor-free detector with one 1 x 1 layer on each of the backbone's outputs.

    Args:
        shape: What it finds. For "oriented", `gt_boxes` and `pred_boxes` are `RotatedBoxes`. For
            "point", (N, 2) `gt_points` and `pred_points` take their place.
        point_size: In px: the side of the square that a point is learned as.
        score_threshold: The least score that is reported. An input's own "score_threshold" can
            raise it, which saves decoding and NMS.
        max_candidates, max_detections: The most boxes per level before NMS, and per image after.
    """

    #: The same for every band, so that 8-bit pixels can enter an 8-bit network as they are.
    input_mean = 114
    input_std = 58.0
    pixel_mean: torch.Tensor
    pixel_std: torch.Tensor

    def __init__(
        self,
        *,
        backbone: Backbone,
        in_channels: int,
        num_classes: int,
        loss: SpeckLoss,
        shape: Kind = "box",
        point_size: float = 16.0,
        score_threshold: float = 0.05,
        nms_threshold: float = 0.5,
        max_candidates: int = 60_000,
        max_detections: int = 20_000,
    ):
        super().__init__()
        shapes = backbone.output_shape()
        self.backbone = backbone
        self.loss = loss
        self.shape = {"box": Upright(), "oriented": Oriented(), "point": Points(point_size)}[shape]
        self.strides = [shape.stride for shape in shapes.values()]
        self.head = nn.ModuleDict(
            {n: _output(s.channels, self.shape.outputs, num_classes) for n, s in shapes.items()}
        )
        self.class_rows = {f"head.{name}": ClassRows() for name in shapes}
        self.score_threshold = score_threshold
        self.nms_threshold = nms_threshold
        self.max_candidates = max_candidates
        self.max_detections = max_detections
        for name, value in (("pixel_mean", self.input_mean), ("pixel_std", self.input_std)):
            self.register_buffer(name, torch.full((in_channels, 1, 1), float(value)), False)

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    @property
    def has_fixed_step(self) -> bool:
        """For a CUDA graph. Blocks of the user's own may do something else in each step."""
        homes = {type(part).__module__.partition(".")[0] for part in (*self.modules(), self.loss)}
        return homes <= {"specknet", "detectron2", "torch"}

    def forward(self, batched_inputs: Inputs) -> Any:
        """Each input has an "image" of (C, H, W), and in training its "instances"."""
        if self.training:
            objects = Objects.of(
                [item["instances"] for item in batched_inputs], self.shape, self.device
            )
            predictions = self._predict(self._batch(batched_inputs))
            return self.loss(predictions, self.strides, self.shape, objects)
        results = []
        for group in same_size_groups(batched_inputs):
            batch = self._batch(group)
            limits = box_limits(*group[0]["image"].shape[1:]).to(self.device)
            for item, *levels in zip(group, *self._predict(batch)):
                threshold = batch.new_full((), float(item.get("score_threshold", 0)))
                results.append(output_for(item, self._select(levels, limits, threshold)))
        return results

    def detect(self, image: torch.Tensor, threshold: torch.Tensor) -> Found:
        """Inference on tensors alone, for export: (1, C, H, W) to boxes, scores and classes."""
        normalised = (image - self.pixel_mean) / self.pixel_std
        padded = pad_to_multiple(normalised, self.backbone.size_divisibility)
        return self.detect_normalised(padded, threshold, box_limits(*image.shape[2:]))

    def detect_normalised(
        self, image: torch.Tensor, threshold: torch.Tensor, limits: torch.Tensor
    ) -> Found:
        """`detect` on a padded, normalised image. Model files store it, to run without torch."""
        return self._select([level[0] for level in self._predict(image)], limits, threshold)

    def _batch(self, inputs: Inputs) -> torch.Tensor:
        multiple = self.backbone.size_divisibility
        return normalised_batch(inputs, self.pixel_mean, self.pixel_std, multiple)

    def _predict(self, images: torch.Tensor) -> list[torch.Tensor]:
        """(N, H, W, S + K) for each level."""
        features = self.backbone(images)
        return [
            layer(features[name]).float().permute(0, 2, 3, 1) for name, layer in self.head.items()
        ]

    def _select(
        self, levels: list[torch.Tensor], limits: torch.Tensor, threshold: torch.Tensor
    ) -> Found:
        threshold = threshold.clamp(self.score_threshold, 1 - 1e-6)
        found = [
            candidates(level, stride, self.shape, threshold, self.max_candidates)
            for level, stride in zip(levels, self.strides)
        ]
        rows, scores, classes = (torch.cat(parts) for parts in zip(*found))
        kept = self.shape.nms(rows, scores, classes, limits, self.nms_threshold)
        beyond = self.shape.centres_and_sides(rows[kept])[0] - limits[:2]
        is_shown = beyond[:, 0].maximum(beyond[:, 1]) < _EDGE
        kept = kept[is_shown.nonzero()[:, 0]][: self.max_detections]
        return self.shape.results(rows[kept], limits), scores[kept], classes[kept]


def _output(width: int, shape_outputs: int, num_classes: int) -> nn.Conv2d:
    layer = nn.Conv2d(width, shape_outputs + num_classes, 1)
    layer.weight.data *= 0.1
    layer.bias = nn.Parameter(
        torch.tensor([0] * shape_outputs + [math.log(_PRIOR / (1 - _PRIOR))] * num_classes)
    )
    return layer
