"""What the benchmarks share. It loads no torch, whose memory would count. Memory is read from
Linux's /proc.
"""

import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import numpy as np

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


def process_megabytes(pid: int | str = "self", field: str = "VmHWM") -> float:
    """Resident memory: at its peak, or with "VmRSS" right now."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def in_new_process(work: Callable[..., T], *arguments: Any) -> T:
    """So that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def tiny_boxes(rng: np.random.Generator, count: int, size: int = 800) -> np.ndarray:
    """(count, 4) boxes with about AI-TOD's sizes: 12.7 px on average, from 2 to 64."""
    sides = (rng.lognormal(2.45, 0.38, (count, 1)) * rng.lognormal(0, 0.2, (count, 2))).clip(2, 64)
    corners = rng.uniform(0, 1, (count, 2)) * (size - sides)
    return np.hstack([corners, corners + sides])
