"""Tiles to detections with PyTorch."""

import numpy as np
import torch
from torch import nn

from speckdet.modeling.devices import choose_device
from speckdet.modeling.folding import fold_norms
from speckdet.modeling.inputs import same_size_groups
from speckdet.modeling.precision import accelerate, native_half
from speckdet.structures.detections import Detections


class TorchNetwork:
    threads = 0

    def __init__(self, model: nn.Module, device: str = "auto", mixed_precision: bool = True):
        """Takes over `model`, whose norms are folded away."""
        place = choose_device(device)
        fold_norms(model.eval())
        accelerate(model, place, native_half(place) if mixed_precision else None)
        self.model = model.requires_grad_(False)
        # A CPU is fastest on what stays in its cache; a GPU wants all it can get.
        self.batch_pixels = 2**22 if place.type == "cuda" else 2**18

    @torch.inference_mode()
    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        inputs = [
            {"image": torch.tensor(pixels).permute(2, 0, 1), "score_threshold": threshold}
            for pixels in tiles
        ]
        outputs = [output for group in same_size_groups(inputs) for output in self.model(group)]
        return [Detections.from_instances(output["instances"]) for output in outputs]
