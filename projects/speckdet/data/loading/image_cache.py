"""Windows of the training images: from memory where they fit, else from the file."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from speckdet.imagery.scene import Patch, Scene, Window
from speckdet.imagery.view import View


class ImageCache:
    def __init__(self, views: Sequence[View], megabytes: float):
        self.views = views
        self._room = megabytes * 2**20
        self._held: dict[int, Patch] = {}

    def read(self, index: int, window: Window) -> np.ndarray:
        """(H, W, channels) float32, the same whether or not the image is held.

        What lies outside the view's area is treated as nodata.
        """
        view, (pixels, valid) = self.views[index], self._stored(index, window)
        if view.area is not None and not view.area.contains(box := shapely.box(*window.bounds)):
            inside = _rasterised(view.area.intersection(box), window)
            valid = inside if valid is None else valid & inside
        return view.prepare(Patch(pixels, valid)).astype(np.float32)

    def _stored(self, index: int, window: Window) -> Patch:
        view = self.views[index]
        if index not in self._held:
            with view.scene as scene:
                bands = view.bands_read
                size = scene.width * scene.height * len(bands) * np.dtype(scene.dtype).itemsize
                # Random access gains nothing from eviction: what fits first stays.
                if size > self._room:
                    return scene.read(window, bands)
                self._room -= size
                self._held[index] = _whole(scene, bands)
        pixels, valid = self._held[index]
        return Patch(pixels[window.slices], None if valid is None else valid[window.slices])


def _whole(scene: Scene, bands: list[int]) -> Patch:
    """By strips, since finding nodata takes many times a window's memory."""
    pixels, valid = np.empty((scene.height, scene.width, len(bands)), scene.dtype), None
    for window in scene.windows():
        pixels[window.slices], own = scene.read(window, bands)
        if own is not None:
            valid = np.ones(pixels.shape[:2], bool) if valid is None else valid
            valid[window.slices] = own
    return Patch(pixels, valid)


def _rasterised(area: shapely.Geometry, window: Window) -> np.ndarray:
    mask = np.zeros((window.height, window.width), np.uint8)
    rings = shapely.get_rings(shapely.get_parts(area))
    corners = [(shapely.get_coordinates(ring) - [window.x, window.y] - 0.5) * 16 for ring in rings]
    if corners:
        cv2.fillPoly(mask, [points.round().astype(np.int32) for points in corners], 1, shift=4)
    return mask > 0
