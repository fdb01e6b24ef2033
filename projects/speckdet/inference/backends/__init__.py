"""What runs a network on tiles."""

from typing import Protocol

import numpy as np

from speckdet.structures.detections import Detections


class Network(Protocol):
    #: About how many pixels it wants in one call.
    batch_pixels: int
    #: How many threads should call it at once. With 0, only the caller's own may.
    threads: int

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        """(H, W, channels) tiles to their detections. Some may score under `threshold`."""
