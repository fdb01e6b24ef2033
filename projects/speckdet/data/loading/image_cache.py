"""Scaled windows of the training images: from memory where they fit, else from the file."""

from collections.abc import Sequence

import numpy as np

from speckdet.data.dataset import Sample
from speckdet.imagery.raster import ArrayRaster, FileRaster, Raster, Window
from speckdet.imagery.scaling import Scaling


class ImageCache:
    def __init__(self, samples: Sequence[Sample], scaling: Scaling, megabytes: float):
        self._samples, self._scaling = samples, scaling
        self._room = megabytes * 2**20
        self._held: dict[int, Raster] = {}

    def read(self, index: int, window: Window) -> np.ndarray:
        """(H, W, channels) float32, the same whether or not the image is held."""
        if index in self._held:
            patch = self._held[index].read(window)
        else:
            with FileRaster(self._samples[index].path) as raster:
                bands = self._scaling.select(raster)
                size = raster.width * raster.height * len(bands) * np.dtype(raster.dtype).itemsize
                # Random access gains nothing from eviction: what fits first stays.
                if size <= self._room:
                    self._room -= size
                    self._held[index] = ArrayRaster(*raster.read(bands=bands))
                    return self.read(index, window)
                patch = raster.read(window, bands)
        return self._scaling.apply(patch).astype(np.float32)
