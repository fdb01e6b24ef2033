"""What runs a network on tiles."""

from typing import Protocol

import numpy as np

from speckdet.imagery.radiometry.scaling import in_order
from speckdet.structures.detections import Detections


class Network(Protocol):
    #: About how many pixels it wants in one call.
    batch_pixels: int
    #: How many threads should call it at once. With 0, only the caller's own may.
    threads: int

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        """(H, W, channels) tiles to their detections. Some may score under `threshold`."""


class BlueFirst:
    """Around a network that takes blue first."""

    def __init__(self, network: Network):
        self._network = network
        self.batch_pixels = network.batch_pixels
        self.threads = network.threads

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        return self._network([in_order(tile, "BGR") for tile in tiles], threshold)
