"""Scaled windows of the training images: from memory where they fit, else from the file."""

from collections.abc import Sequence

import numpy as np

from speckdet.data.dataset import Sample
from speckdet.imagery.scaling import Scaling
from speckdet.imagery.scene import ArrayScene, Scene, Window


class ImageCache:
    def __init__(self, samples: Sequence[Sample], scaling: Scaling, megabytes: float):
        self._samples, self._scaling = samples, scaling
        self._room = megabytes * 2**20
        self._held: dict[int, Scene] = {}

    def read(self, index: int, window: Window) -> np.ndarray:
        """(H, W, channels) float32, the same whether or not the image is held."""
        if index in self._held:
            patch = self._held[index].read(window)
        else:
            with self._samples[index].scene as scene:
                bands = self._scaling.select(scene)
                size = scene.width * scene.height * len(bands) * np.dtype(scene.dtype).itemsize
                # Random access gains nothing from eviction: what fits first stays.
                if size <= self._room:
                    self._room -= size
                    self._held[index] = ArrayScene(*scene.read(bands=bands))
                    return self.read(index, window)
                patch = scene.read(window, bands)
        return self._scaling.apply(patch).astype(np.float32)
