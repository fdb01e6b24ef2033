"""Sparing a network the tiles that the scale search has just shown it."""

import hashlib
import threading

import numpy as np

from speckdet.inference.backends import Network
from speckdet.structures.detections import Detections

_MOST_TILES = 256


class Memory:
    """What was found in the latest tiles, by their pixels. Each result is given out once."""

    def __init__(self) -> None:
        self._results: dict[tuple, tuple[float, Detections]] = {}
        self._lock = threading.Lock()

    def keep(self, network: Network, tile: np.ndarray, threshold: float, found: Detections) -> None:
        key = _key(network, tile)
        with self._lock:
            self._results[key] = threshold, found
            if len(self._results) > _MOST_TILES:
                del self._results[next(iter(self._results))]

    def take(self, network: Network, tile: np.ndarray, threshold: float) -> Detections | None:
        if not self._results:
            return None
        key = _key(network, tile)
        with self._lock:
            least_score, found = self._results.pop(key, (np.inf, None))
        return found if least_score <= threshold else None


class Recalling:
    """Around a network, which gets only the tiles that `memory` has no result for."""

    def __init__(self, network: Network, memory: Memory):
        self._network = network
        self._memory = memory
        self.batch_pixels = network.batch_pixels
        self.threads = network.threads

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        known = [self._memory.take(self._network, tile, threshold) for tile in tiles]
        unknown = [tile for tile, found in zip(tiles, known) if found is None]
        fresh = iter(self._network(unknown, threshold) if unknown else [])
        return [next(fresh) if found is None else found for found in known]


def _key(network: Network, tile: np.ndarray) -> tuple:
    digest = hashlib.sha1(np.ascontiguousarray(tile).data, usedforsecurity=False).digest()
    return network, tile.shape, digest
