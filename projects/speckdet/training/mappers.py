"""What a config's mappers do to an image, which its model file has to know."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from detectron2.data import DatasetMapper
from detectron2.data.transforms import AugInput
from omegaconf import DictConfig

from speckdet.config.building import build
from speckdet.errors import SpeckDetError
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.view import View
from speckdet.loading.batches import StepLoader

#: ImageNet's mean blue, green and red.
_BGR_MEAN = (103.53, 116.28, 123.675)
_TRIED = 32


def mapper_of(cfg: DictConfig, loader: str) -> Any:
    """That of `dataloader.train` or `dataloader.test`; None if it has none."""
    return build(cfg.dataloader[loader].get("mapper"))


def reads_whole_images(cfg: DictConfig) -> bool:
    loader = cfg.dataloader.train
    return loader._target_ is not StepLoader or loader.get("mapper") is not None


def check_readable(mapper: Any, scaling: Scaling) -> None:
    if isinstance(mapper, DatasetMapper) and (
        scaling.low or scaling.bands or scaling.channels != 3
    ):
        raise SpeckDetError(
            "Detectron2's DatasetMapper reads only 8-bit colour, and would spoil these images. "
            "Use speckdet.data.loading.mapper.SceneMapper in its place."
        )


def channel_order(cfg: DictConfig) -> str:
    """What the mapper gives, else what the model asks for, by name or by its mean."""
    order = getattr(mapper_of(cfg, "train"), "image_format", None) or cfg.model.get("input_format")
    if order not in (None, "RGB", "BGR"):
        raise SpeckDetError(f"The image format is {order}. Set it to RGB or BGR.")
    mean = list(cfg.model.get("pixel_mean") or ())[:3]
    return order or ("BGR" if len(mean) == 3 and np.allclose(mean, _BGR_MEAN, atol=1) else "RGB")


def enlargement(mapper: Any, views: Sequence[View]) -> float:
    """The usual factor by which its augmentations change an object's size."""
    if not hasattr(mapper, "augmentations"):
        return 1.0
    np.random.seed(0)
    factors = []
    for view in (views[row * len(views) // _TRIED] for row in range(_TRIED)):
        width, height = (np.array([view.scene.width, view.scene.height]) * view.zoom).astype(int)
        transform = mapper.augmentations(AugInput(np.zeros((height, width, 3), np.uint8)))
        origin, *ends = transform.apply_coords(np.array([[0.0, 0], [1, 0], [0, 1]]))
        factors.append(abs(np.linalg.det(ends - origin)) ** 0.5)
    return round(float(np.median(factors)), 3)
