"""Going on with fewer or smaller tiles when a GPU's memory runs out."""

import logging
import math

import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.inference.backends import Network
from speckdet.inference.tiling import ALIGNMENT, Seams, in_parts
from speckdet.structures.detections import Detections

logger = logging.getLogger(__name__)


class WithinMemory:
    """Around a network that raises MemoryError."""

    def __init__(self, network: Network, seams: Seams):
        self._network = network
        self._seams = seams
        self.batch_pixels = network.batch_pixels
        self.threads = network.threads
        self._side = math.inf  # of the largest tile that may still fit

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        pixels = sum(math.prod(t.shape[:2]) for t in tiles)
        side = max(max(t.shape[:2]) for t in tiles)
        if len(tiles) > 1 and (pixels > 2 * self.batch_pixels or side > self._side):
            half = len(tiles) // 2
            return self(tiles[:half], threshold) + self(tiles[half:], threshold)
        if side > self._side:
            return [
                in_parts(
                    lambda part: self([part], threshold)[0],
                    tiles[0],
                    int(self._side),
                    self._seams,
                )
            ]
        try:
            return self._network(tiles, threshold)
        except MemoryError:
            self._shrink(len(tiles), pixels, side)
        return self(tiles, threshold)

    def _shrink(self, count: int, pixels: int, side: int) -> None:
        if count > 1:
            self.batch_pixels = pixels // 4
            logger.warning("The GPU is out of memory, so it now takes fewer tiles at a time.")
            return
        self._side = 3 * side // (4 * ALIGNMENT) * ALIGNMENT
        if self._side < self._seams.overlap + 2 * ALIGNMENT:
            raise SpeckDetError(
                "The GPU is out of memory even for the smallest tile. Free it of other work, or "
                "pass --device cpu."
            ) from None
        logger.warning("The GPU is out of memory, so it now takes tiles of %d px.", self._side)
