"""Looking again at a tile that is so crowded that the model's limits may have cut its count."""

from typing import Any

import numpy as np

from speckdet.inference.backends import Network
from speckdet.inference.tiling import ALIGNMENT, Seams, in_parts
from speckdet.structures.detections import Detections

_LIMITS = ("max_detections", "max_detections_per_image", "test_topk_per_image")
#: Each object takes several of a model's candidates before NMS, which are limited too.
_CROWDED = 4000
#: A lower limit is someone's choice.
_LEAST_LIMIT = 1000
#: Under this threshold, most of what a model reports is no object.
_LEAST_THRESHOLD = 0.1


class Recounting:
    def __init__(
        self, network: Network, architecture: dict[str, Any], seams: Seams, reported_from: float
    ):
        """Only detections that score `reported_from` or more make a crowd, whatever a call asks
        for. So `eval`, which also wants the weak ones, looks again just where `predict` does.
        """
        self._network = network
        self._seams = seams
        self._reported_from = reported_from
        self.batch_pixels = network.batch_pixels
        self.threads = network.threads
        self._crowded = max(_LEAST_LIMIT, min([_CROWDED, *_limits(architecture)]))

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        results = self._network(tiles, threshold)
        for row, (tile, found) in enumerate(zip(tiles, results)):
            size = (max(tile.shape[:2]) + self._seams.overlap) // 2 + ALIGNMENT
            if (
                self._reported_from >= _LEAST_THRESHOLD
                and self._seams.overlap + 2 * ALIGNMENT <= size < max(tile.shape[:2])
                and (found.scores >= self._reported_from).sum() >= self._crowded
            ):
                results[row] = in_parts(
                    lambda pixels: self([pixels], threshold)[0], tile, size, self._seams
                )
        return results


def _limits(node: Any) -> list[int]:
    if isinstance(node, dict):
        limits = [node[key] for key in _LIMITS if isinstance(node.get(key), int) and node[key] > 0]
        return limits + _limits(list(node.values()))
    return [limit for child in node for limit in _limits(child)] if isinstance(node, list) else []
