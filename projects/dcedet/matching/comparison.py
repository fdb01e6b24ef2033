"""Which anchors NDDM makes positive, beside IoU's choice."""

import numpy as np
import torch
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.structures import Boxes

from dcedet.matching.iou import IoUMatcher
from dcedet.matching.nddm import NDDMMatcher
from dcedet.matching.windowed import AnchorGrid
from speckdet.structures.shapes import Shapes

#: Halfway through the paper's curriculum.
ALPHA = 0.64


def positive_anchors(
    generator: DefaultAnchorGenerator, size: tuple[int, int], objects: Shapes
) -> dict[str, Shapes]:
    """By matcher, on an image of (height, width). The field `owners` is each one's object."""
    sizes = [[-(-side // stride) for side in size] for stride in generator.strides]
    anchors = Boxes.cat(generator([torch.empty(0, 0, *size) for size in sizes])).tensor.numpy()
    chosen = {}
    for name, matcher in (("NDDM", NDDMMatcher(ALPHA)), ("IoU", IoUMatcher())):
        matches, labels = matcher(AnchorGrid.of(generator, sizes), [torch.tensor(objects.boxes)])
        chosen[name] = Shapes(anchors, owners=matches[0].numpy())[np.asarray(labels[0] == 1)]
    return chosen
