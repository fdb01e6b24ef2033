"""Faster R-CNN that gives an image the same detections in any batch."""

from itertools import groupby
from typing import Any

import torch
from detectron2.modeling import GeneralizedRCNN

from dcedet import tracing


class DCEDet(GeneralizedRCNN):
    """GSCEM and GLFFM pool over the whole map, so padding an image to a larger neighbour's size
    would change its result. At inference, only images of one size share a forward pass.
    """

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        if self.training:
            return super().forward(batched_inputs)
        groups = groupby(batched_inputs, key=lambda item: item["image"].shape)
        return [result for _, group in groups for result in self.inference(list(group))]

    def detect(self, image: torch.Tensor, threshold: torch.Tensor) -> tracing.Found:
        """Inference on tensors alone, for export: (1, C, H, W) to boxes, scores and classes."""
        return tracing.detect(self, image, threshold)
