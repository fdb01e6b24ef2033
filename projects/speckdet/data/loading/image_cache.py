"""Windows of the training images: from memory where they fit, else from the file."""

from collections.abc import Sequence

import numpy as np

from speckdet.imagery.scene import Patch, Window
from speckdet.imagery.view import View


class ImageCache:
    def __init__(self, views: Sequence[View], megabytes: float):
        self.views = views
        self._room = megabytes * 2**20
        self._held: dict[int, Patch] = {}

    def read(self, index: int, window: Window) -> np.ndarray:
        """(H, W, channels) float32, the same whether or not the image is held."""
        view = self.views[index]
        if index not in self._held:
            with view.scene as scene:
                bands = view.bands_read
                size = scene.width * scene.height * len(bands) * np.dtype(scene.dtype).itemsize
                # Random access gains nothing from eviction: what fits first stays.
                if size > self._room:
                    return view.read(window).pixels.astype(np.float32)
                self._room -= size
                pixels, valid = scene.read(bands=bands)
                self._held[index] = Patch(np.ascontiguousarray(pixels), valid)
        pixels, valid = self._held[index]
        patch = Patch(pixels[window.slices], None if valid is None else valid[window.slices])
        return view.prepare(patch).astype(np.float32)
