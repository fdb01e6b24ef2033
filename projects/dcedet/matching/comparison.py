"""A picture of which anchors NDDM makes positive, beside IoU's choice."""

import numpy as np
import torch
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.structures import Boxes
from omegaconf import DictConfig

from dcedet.matching.iou import IoUMatcher
from dcedet.matching.nddm import NDDMMatcher
from dcedet.matching.windowed import AnchorGrid
from speckdet.config.loading import build
from speckdet.errors import SpeckDetError
from speckdet.visualization.drawing import BLUE, GREEN, RED, Layer, picture, side_by_side

#: Halfway through the paper's curriculum.
ALPHA = 0.64


def anchor_picture(cfg: DictConfig, rgb: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """With the config's anchors, on an (H, W, 3) image that has the (N, 4) `objects`."""
    if "proposal_generator" not in cfg.model:
        raise SpeckDetError(
            "This config has no RPN whose anchors could be drawn. Use a dcedet one."
        )
    generator: DefaultAnchorGenerator = build(cfg.model.proposal_generator.anchor_generator)
    sizes = [[-(-side // stride) for side in rgb.shape[:2]] for stride in generator.strides]
    anchors = Boxes.cat(generator([torch.empty(0, 0, *size) for size in sizes])).tensor.numpy()
    panels = []
    for name, matcher in (("NDDM", NDDMMatcher(ALPHA)), ("IoU", IoUMatcher())):
        matches, labels = matcher(AnchorGrid.of(generator, sizes), [torch.tensor(objects)])
        positive = (labels[0] == 1).numpy()
        covered = np.isin(np.arange(len(objects)), matches[0].numpy()[positive])
        layers = [
            Layer(f"{name} positives", BLUE, anchors[positive]),
            Layer("objects with one", GREEN, objects[covered]),
            Layer("without", RED, objects[~covered]),
        ]
        panels.append(picture(rgb, layers))
    return side_by_side(panels)
