"""What the benchmarks of training share."""

from collections.abc import Callable

import numpy as np
import torch
from detectron2.modeling import FPN, GeneralizedRCNN
from detectron2.structures import Boxes, Instances
from measure import tiny_boxes
from omegaconf import DictConfig

from speckdet.config.loading import load_config


def tensor_megabytes(work: Callable[[], object]) -> float:
    """The most that the tensors made by `work` take at one time."""
    with torch.profiler.profile(profile_memory=True) as profiler:
        work()
    assert profiler.profiler is not None and profiler.profiler.kineto_results is not None
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return float(np.cumsum(changes).max()) / 2**20


def stock_config(overrides: list[str]) -> DictConfig:
    """The paper's baseline, built of Detectron2's own classes."""
    cfg = load_config("dcedet/ablation/stock_matcher", overrides)
    cfg.model._target_ = GeneralizedRCNN
    cfg.model.backbone._target_ = FPN
    del cfg.model.backbone.enhance, cfg.model.backbone.fuse
    return cfg


def tiny_objects(count: int, size: int = 800) -> Instances:
    boxes = Boxes(torch.tensor(tiny_boxes(np.random.default_rng(0), count, size)).float())
    return Instances((size, size), gt_boxes=boxes, gt_classes=torch.arange(count) % 8)
