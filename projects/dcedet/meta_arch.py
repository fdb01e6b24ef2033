"""Faster R-CNN that gives an image the same detections in any batch."""

from typing import Any

import torch
from detectron2.modeling import GeneralizedRCNN

from dcedet import tracing
from speckdet.modeling.inputs import same_size_groups
from speckdet.modeling.traceable import Found


class DCEDet(GeneralizedRCNN):
    """GSCEM and GLFFM pool over the whole map, so padding an image to a larger neighbour's size
    would change its result. At inference, only images of one size share a forward pass.
    """

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        if self.training:
            return super().forward(batched_inputs)
        groups = same_size_groups(batched_inputs)
        return [result for group in groups for result in self.inference(group)]

    def detect(self, image: torch.Tensor, threshold: torch.Tensor) -> Found:
        """Inference on tensors alone, for export: (1, C, H, W) to boxes, scores and classes."""
        return tracing.detect(self, image, threshold)
