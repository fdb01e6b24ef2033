"""The four degradations that the DCN-YOLO paper names, at rising strengths.

Each changes a tile after scaling, where values run from 0 to 255 whatever the imagery's type.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from speckdet.data.dataset import Sample
from speckdet.evaluation.evaluate import run_and_score
from speckdet.imagery.view import View
from speckdet.inference.backends import Network
from speckdet.inference.backends.averaging import Averaging
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.structures.detections import Detections

Corruption = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]


def blur(pixels: np.ndarray, sigma: float, _: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def gaussian_noise(pixels: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    return pixels + rng.normal(0, sigma, pixels.shape)


def stripe_noise(pixels: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """An offset per column, as from the uneven detectors of a push-broom sensor."""
    return pixels + rng.normal(0, sigma, (1, pixels.shape[1], 1))


def fog(pixels: np.ndarray, depth: float, rng: np.random.Generator) -> np.ndarray:
    """Scattering: light from the ground fades by exp(-depth), in patches, and haze replaces it."""
    height, width = pixels.shape[:2]
    patches = rng.uniform(0.6, 1.4, (height // 128 + 2, width // 128 + 2))
    passed = np.exp(-depth * cv2.resize(patches, (width, height)))[..., None]
    return pixels * passed + 230 * (1 - passed)


CORRUPTIONS: dict[str, tuple[Corruption, tuple[float, ...]]] = {
    "blur": (blur, (0.5, 1, 2)),
    "gaussian_noise": (gaussian_noise, (5, 10, 20)),
    "stripe_noise": (stripe_noise, (5, 10, 20)),
    "fog": (fog, (0.3, 0.7, 1.4)),
}


class _Corrupted:
    def __init__(self, network: Network, corruption: Corruption, strength: float):
        self.network = network
        self.batch_pixels = network.batch_pixels
        self.threads = network.threads
        self.corruption = corruption
        self.strength = strength

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        return self.network([self._corrupt(tile) for tile in tiles], threshold)

    def _corrupt(self, tile: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(zlib.crc32(tile.data))  # The same tile gets the same noise.
        changed = self.corruption(tile.astype(np.float32), self.strength, rng)
        if tile.dtype == np.uint8:
            changed = changed.round().clip(0, 255)
        return changed.astype(tile.dtype)


def score_corruptions(
    runner: Runner,
    samples: Sequence[Sample],
    classes: Sequence[str],
    options: Options,
    views: Sequence[View],
) -> list[dict[str, Any]]:
    # The runner's network already puts the channels in the model's order.
    info = replace(runner.info, channel_order="RGB")
    # All turns must show the same noise, or averaging would take it out.
    network = Averaging(runner.network, info) if options.augment else runner.network
    options = replace(options, augment=False)
    rows: list[dict[str, Any]] = []
    for name, (corruption, strengths) in CORRUPTIONS.items():
        for strength in strengths:
            degraded = Runner(_Corrupted(network, corruption, strength), info)
            metrics = run_and_score(
                degraded, samples, classes, f"{name} {strength}", options, views
            ).metrics
            scores: dict[str, Any] = {
                key: metrics[key] for key in ("AP", "AP50", "APvt") if key in metrics
            }
            rows.append({"corruption": name, "strength": strength, **scores})
    return rows
