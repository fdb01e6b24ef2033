"""What runs a network on tiles."""

from typing import Protocol

import numpy as np

from speckdet.structures.detections import Detections


class Network(Protocol):
    batch_pixels: int

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        """(H, W, channels) tiles to their detections. Some may score under `threshold`."""
