"""Which rows of a model's output layers belong to which class."""

from typing import NamedTuple

import torch
from detectron2.modeling.meta_arch.retinanet import RetinaNetHead
from detectron2.modeling.roi_heads import FastRCNNOutputLayers
from torch import nn


class ClassRows(NamedTuple):
    """A layer's rows come in equal groups, such as one for each anchor. A group has any rows that
    all classes share, then the rows of each class in turn, and then the background's.
    """

    groups: int = 1
    per_class: int = 1
    background: int = 0

    def split(self, tensor: torch.Tensor, classes: int) -> list[torch.Tensor]:
        """Views of the shared rows, of each class's, and of the background's."""
        grouped = tensor.unflatten(0, (self.groups, -1))
        sizes = [*[self.per_class] * classes, self.background]
        return list(grouped.split([grouped.shape[1] - sum(sizes), *sizes], dim=1))


def class_layers(model: nn.Module, classes: int) -> dict[str, ClassRows]:
    """By the layers' names. A module of our own lists its layers in an attribute `class_rows`."""
    layers: dict[str, ClassRows] = {}
    for prefix, module in model.named_modules():
        found = dict(getattr(module, "class_rows", {}))
        if isinstance(module, FastRCNNOutputLayers):
            found["cls_score"] = ClassRows(background=1)
            if module.bbox_pred.out_features == 4 * classes:
                found["bbox_pred"] = ClassRows(per_class=4)
        elif isinstance(module, RetinaNetHead):  # FCOS's head is one too.
            found["cls_score"] = ClassRows(groups=module.cls_score.out_channels // classes)
        layers |= {f"{prefix}.{name}".lstrip("."): rows for name, rows in found.items()}
    return layers
