"""What the benchmarks share. Memory is read from Linux's /proc."""

import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import numpy as np
import torch
from detectron2.modeling import FPN, GeneralizedRCNN
from detectron2.structures import Boxes, Instances
from omegaconf import DictConfig

from speckdet.config.loading import load_config

T = TypeVar("T")


def median_seconds(rivals: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The rivals take turns, after one round to warm up, so a drifting machine treats all alike."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, work in rivals.items():
            started = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - started)
    return {name: median(seconds[1:]) for name, seconds in times.items()}


def tensor_megabytes(work: Callable[[], object]) -> float:
    """The most that the tensors made by `work` take at one time."""
    with torch.profiler.profile(profile_memory=True) as profiler:
        work()
    assert profiler.profiler is not None and profiler.profiler.kineto_results is not None
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return float(np.cumsum(changes).max()) / 2**20


def process_megabytes(pid: int | str = "self", field: str = "VmHWM") -> float:
    """Resident memory: at its peak, or with "VmRSS" right now."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def in_new_process(work: Callable[..., T], *arguments: Any) -> T:
    """So that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def stock_config(overrides: list[str]) -> DictConfig:
    """The paper's baseline, built of Detectron2's own classes."""
    cfg = load_config("dcedet/ablation/stock_matcher", overrides)
    cfg.model._target_, cfg.model.backbone._target_ = GeneralizedRCNN, FPN
    del cfg.model.backbone.enhance, cfg.model.backbone.fuse
    return cfg


def tiny_boxes(rng: np.random.Generator, count: int, size: int = 800) -> np.ndarray:
    """(count, 4) boxes with about AI-TOD's sizes: 12.7 px on average, from 2 to 64."""
    sides = (rng.lognormal(2.45, 0.38, (count, 1)) * rng.lognormal(0, 0.2, (count, 2))).clip(2, 64)
    corners = rng.uniform(0, 1, (count, 2)) * (size - sides)
    return np.hstack([corners, corners + sides])


def tiny_objects(count: int, size: int = 800) -> Instances:
    boxes = Boxes(torch.tensor(tiny_boxes(np.random.default_rng(0), count, size)).float())
    return Instances((size, size), gt_boxes=boxes, gt_classes=torch.arange(count) % 8)
