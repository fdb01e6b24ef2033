"""Pictures for looking inside training: the labels, the batches and the features."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn

from speckdet.data.dataset import Sample
from speckdet.errors import SpeckDetError
from speckdet.imagery.view import View
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.loading.crops import CropSampler
from speckdet.loading.cutting import Crop
from speckdet.structures.labels import Labels
from speckdet.structures.shapes import Shapes
from speckdet.visualization.drawing import (
    BLUE,
    GREEN,
    GREY,
    RED,
    Layer,
    class_layers,
    legend,
    overview_of,
    picture,
    sheet,
    to_rgb,
)


def truth_picture(sample: Sample, view: View, classes: Sequence[str]) -> np.ndarray:
    return overview_of(view).picture(_label_layers(sample.truth, classes))


def batch_picture(crops: CropSampler, positions: range, classes: Sequence[str]) -> np.ndarray:
    """Training examples exactly as the model gets them."""
    panels = [
        picture(to_rgb(crop.pixels), class_layers(crop.labels, classes), side=400)
        for crop in map(crops, positions)
    ]
    return sheet(panels, min(4, len(panels)))


def anchor_picture(crop: Crop, positives: Mapping[str, Shapes]) -> np.ndarray:
    """One panel per matcher. The field `owners` of its positive anchors is each one's object."""
    panels = []
    for name, anchors in positives.items():
        covered = np.isin(np.arange(len(crop.labels)), anchors.fields["owners"])
        layers = [
            Layer(f"{name} positives", BLUE, anchors),
            Layer("objects with one", GREEN, crop.labels[covered]),
            Layer("without", RED, crop.labels[~covered]),
        ]
        panels.append(picture(to_rgb(crop.pixels), layers))
    return sheet(panels)


def feature_picture(
    network: TorchNetwork, pixels: np.ndarray, blocks: tuple[type[nn.Module], ...]
) -> np.ndarray:
    """Per kind of block, at its finest level: the image, and heat maps of its input and output."""
    maps: dict[str, list[torch.Tensor]] = {}

    def keep(block: nn.Module, inputs: Any, output: torch.Tensor) -> None:
        name = type(block).__name__
        if name not in maps or output.shape[-1] > maps[name][1].shape[-1]:
            maps[name] = [inputs[0].clone(), output.clone()]

    hooks = [
        m.register_forward_hook(keep) for m in network.model.modules() if isinstance(m, blocks)
    ]
    network([pixels], 1.0)
    for hook in hooks:
        hook.remove()
    if not maps:
        raise SpeckDetError(
            f"This model has none of {', '.join(b.__name__ for b in blocks)} to draw."
        )

    multiple = network.model.get_submodule("backbone").size_divisibility
    rgb = to_rgb(pixels)
    panels = []
    for name, (before, after) in maps.items():
        panels.append(_captioned(rgb, "image"))
        panels.append(_captioned(_heat(before, rgb, multiple), f"before {name}"))
        panels.append(_captioned(_heat(after, rgb, multiple), f"after {name}"))
    return sheet(panels, 3)


def _label_layers(labels: Labels, classes: Sequence[str]) -> list[Layer]:
    ignored = [Layer("ignored", GREY, labels[labels.ignored])] if labels.ignored.any() else []
    return ignored + class_layers(labels.objects, classes)


def _heat(features: torch.Tensor, rgb: np.ndarray, multiple: Any) -> np.ndarray:
    """The strength of the (1, C, h, w) features at each place, over the image."""
    strength = features[0].float().norm(dim=0).cpu().numpy()
    height, width = rgb.shape[:2]
    padded = [-(-side // multiple) * multiple for side in (width, height)]
    strength = cv2.resize(strength, padded)[:height, :width]
    low, high = np.percentile(strength, [1, 99.9])
    levels = (255 * (strength - low) / max(high - low, 1e-9)).clip(0, 255).astype(np.uint8)
    return (0.8 * cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1] + 0.2 * rgb).astype(
        np.uint8
    )


def _captioned(image: np.ndarray, text: str) -> np.ndarray:
    factor = max(1, 640 // max(image.shape[:2]))
    image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
    return np.vstack([image, legend([(text, GREY)], image.shape[1])])
