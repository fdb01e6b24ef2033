"""Windows of the training images, each decoded once into memory that all workers share."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from speckdet.imagery.scene import StoredPixels, Window
from speckdet.imagery.view import View
from speckdet.loading.shared_memory import disk_bytes, disk_room, shared_bytes

logger = logging.getLogger(__name__)

#: An image is decoded by strips, as they are first needed. They have at least so many rows and px.
_ROWS = 256
_PIXELS = 2**20
_UNREAD, _VALID, _MASKED = range(3)


class _Stored(NamedTuple):
    pixels: np.ndarray  # (H, W, bands) in the file's own type
    mask: np.ndarray  # (H, W / 8) as bits; only those of masked strips are written
    strips: np.ndarray  # what is known of each


class ImageCache:
    """It holds nothing until `reserve` is called.

    Args:
        megabytes: Images that take no more than this together are kept in memory.
        disk_megabytes: Otherwise as many as fit in this are kept in a temporary file.
    """

    def __init__(self, views: Sequence[View], megabytes: float, disk_megabytes: float = 0):
        self.views = views
        self._budgets = int(megabytes * 2**20), int(disk_megabytes * 2**20)
        self._stored: dict[int, _Stored] | None = None

    def reserve(self, with_other_processes: bool = False) -> None:
        """Before the workers are forked. `with_other_processes`, all of a run's call it."""
        if self._stored is not None:
            return
        layouts = [_layout(view) for view in self.views]
        sizes = [sum(size for _, _, size in layout) for layout in layouts]
        room = self._budgets[0]
        on_disk = False
        if sum(sizes) > room or with_other_processes:
            disk = min(self._budgets[1], disk_room())
            on_disk = disk >= min(room, sum(sizes)) and disk > 0
            room = max(room, disk)
        starts = {}
        used = 0
        for index, size in enumerate(sizes):
            if used + size <= room:  # Random access gains nothing from eviction.
                starts[index] = used
                used = used + size
        memory = disk_bytes(used) if on_disk and used else shared_bytes(used)
        if on_disk and used > self._budgets[0]:
            logger.info("Decoded images are kept in a temporary file of %d MB.", used >> 20)
        if len(starts) < len(sizes):
            logger.info(
                "%d of %d images don't fit the cache, and are decoded each time. See "
                "dataloader.disk_cache_megabytes.",
                len(sizes) - len(starts),
                len(sizes),
            )
        self._stored = {}
        for index, start in starts.items():
            arrays = []
            for shape, dtype, size in layouts[index]:
                arrays.append(np.ndarray(shape, dtype, memory, start))
                start += size
            self._stored[index] = _Stored(*arrays)

    def read(self, index: int, window: Window) -> np.ndarray:
        """(H, W, channels) as `View.prepare` gives them. It may be the cache's own, and read-only.

        What lies outside the view's area is treated as nodata.
        """
        view = self.views[index]
        pixels, valid = self._patch(index, window)
        if view.area is not None and not view.area.contains(box := shapely.box(*window.bounds)):
            inside = _rasterised(view.area.intersection(box), window)
            valid = inside if valid is None else valid & inside
        return view.prepare(StoredPixels(pixels, valid))

    def _patch(self, index: int, window: Window) -> StoredPixels:
        view = self.views[index]
        stored = (self._stored or {}).get(index)
        if stored is None:
            with view.scene as scene:
                return scene.read(window, view.bands_read)
        rows = _strip_rows(view)
        x, y, width, height = window
        touched = slice(y // rows, (y + height - 1) // rows + 1)
        states = stored.strips[touched].tolist()
        if _UNREAD in states:
            _decode(view, stored, slice(None) if view.scene.sequential else touched)
            states = stored.strips[touched].tolist()
        pixels = stored.pixels[window.slices]
        pixels.flags.writeable = False
        if _MASKED not in states:
            return StoredPixels(pixels, None)
        bits = np.unpackbits(stored.mask[y : y + height, x // 8 : (x + width + 7) // 8], axis=1)
        valid = bits[:, x % 8 : x % 8 + width] == 0
        return StoredPixels(pixels, None if valid.all() else valid)


def _strip_rows(view: View) -> int:
    return _ROWS * math.ceil(_PIXELS / (_ROWS * view.scene.width))


def _layout(view: View) -> list[tuple[tuple[int, ...], str, int]]:
    """The shape, the type and the bytes of each part of `_Stored`."""
    height, width = view.scene.height, view.scene.width
    parts = [
        ((height, width, len(view.bands_read)), view.scene.dtype),
        ((height, math.ceil(width / 8)), "uint8"),
        ((math.ceil(height / _strip_rows(view)),), "uint8"),
    ]
    return [
        (shape, dtype, 64 * math.ceil(math.prod(shape) * np.dtype(dtype).itemsize / 64))
        for shape, dtype in parts
    ]


def _decode(view: View, stored: _Stored, strips: slice) -> None:
    """Two workers may do this at once. They write the same bytes, so neither waits."""
    rows = _strip_rows(view)
    with view.scene as scene:
        for strip in range(len(stored.strips))[strips]:
            if stored.strips[strip] == _UNREAD:
                window = Window(
                    0, strip * rows, scene.width, min(rows, scene.height - strip * rows)
                )
                stored.pixels[window.slices], valid = scene.read(window, view.bands_read)
                if valid is not None:
                    stored.mask[window.slices[0]] = np.packbits(~valid, axis=1)
                stored.strips[strip] = _VALID if valid is None else _MASKED


def _rasterised(area: shapely.Geometry, window: Window) -> np.ndarray:
    mask = np.zeros((window.height, window.width), np.uint8)
    rings = shapely.get_rings(shapely.get_parts(area))
    corners = [(shapely.get_coordinates(ring) - [window.x, window.y] - 0.5) * 16 for ring in rings]
    if corners:
        cv2.fillPoly(mask, [points.round().astype(np.int32) for points in corners], 1, shift=4)
    return mask > 0
