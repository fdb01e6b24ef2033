"""A scene's pixels as the page shows them: map tiles, and the picture around a window.

Pictures are (H, W, 3) uint8 RGB. At level L, one of their pixels covers 2**L of the scene's a side.
"""

import math
import threading
import time
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from speckdet.imagery.scene import Scene, StoredPixels, Window
from speckdet.imagery.view import View, resized

TILE_SIDE = 512
#: What stands where there is no data. It is the page's own background.
BACKDROP = np.array([13, 16, 21], np.uint8)
#: The coarse levels are cut from one picture of the scene, which is kept, of at most this side.
OVERVIEW_SIDE = 4096
#: A coarse tile is sent unfinished after this long, so that a large scene appears bit by bit.
PATIENCE_SECONDS = 0.15
#: More gain than this would make the noise of open water look like objects.
_MOST_GAIN = 6
#: Deep imagery is linear in light, so without this curve a screen shows little on dark water.
_CURVE = (255 * np.linspace(0, 1, 256) ** 0.6).round().astype(np.uint8)
_BLOCK_WIDTH, _BLOCK_HEIGHT = 4096, 256


class MapTile(NamedTuple):
    pixels: np.ndarray
    #: False while a part of it is still blank. Asking again reads on.
    finished: bool


class ScenePictures:
    """Any thread may use it. Its memory has a bound, whatever the scene's size."""

    def __init__(self, view: View):
        self._view = view
        self._lock = threading.Lock()
        self._whole = Window(0, 0, view.scene.width, view.scene.height)
        self.top_level = level_within(self._whole, TILE_SIDE)
        self._overview_level = level_within(self._whole, OVERVIEW_SIDE)
        self._overview: np.ndarray | None = None
        self._sources: dict[int, Scene] = {}
        self._unread = _blocks(self._whole, self._overview_level)

    def tile(self, level: int, column: int, row: int) -> MapTile | None:
        """None if the scene has no such tile."""
        if level > self.top_level:
            return None
        side = TILE_SIDE << level
        window = Window(column * side, row * side, side, side)
        if not _touch(window, self._whole):
            return None
        window = window.grown(0, self._whole.width, self._whole.height)
        if level < self._overview_level:
            return MapTile(self.picture(window, level), finished=True)
        deadline = time.monotonic() + PATIENCE_SECONDS
        with self._lock:
            if self._overview is None:
                self._overview = _blank(self._whole, self._overview_level)
            finished = self._read_overview(self._overview, window, deadline)
            pixels = self._overview[_shrunk_window(window, self._overview_level).slices]
            return MapTile(_shrunk(pixels, level - self._overview_level).copy(), finished)

    def picture(self, window: Window, level: int) -> np.ndarray:
        pixels = _blank(window, level)
        for block in _blocks(window, level):
            place = block._replace(x=block.x - window.x, y=block.y - window.y)
            with self._lock:
                pixels[_shrunk_window(place, level).slices] = self._read(block, level)
        return pixels

    def with_more_contrast(self, window: Window, level: int) -> np.ndarray:
        """Stretched to the window's own values, before they are rounded to 8 bits."""
        with self._lock:
            values, valid = self._values(self._view.scene, window)
        shown = values if valid is None else values[valid]
        low, high = np.percentile(shown, [0.5, 99.9]) if shown.size else (0, 255)
        gain = 255 / max(high - low, 255 / _MOST_GAIN)
        return _shrunk(self._painted((values - low) * gain, valid), level)

    def _read_overview(self, overview: np.ndarray, window: Window, deadline: float) -> bool:
        """Read what a window lacks, until the deadline. True if it then lacks nothing."""
        needed = [block for block in self._unread if _touch(block, window)]
        if needed and self._view.scene.sequential:  # Going back would decode it from the top again.
            needed = self._unread[: self._unread.index(needed[-1]) + 1]
        for block in needed:
            place = _shrunk_window(block, self._overview_level)
            overview[place.slices] = self._read(block, self._overview_level)
            self._unread.remove(block)
            if time.monotonic() > deadline:
                return block == needed[-1]
        return True

    def _read(self, window: Window, level: int) -> np.ndarray:
        """From one of the file's own overviews, if that will do."""
        scene = self._view.scene
        if level not in self._sources:
            self._sources[level] = replace(self._view, zoom=(0.5**level, 0.5**level)).reduced.scene
        source = self._sources[level]
        in_source = window.scaled(scene, source)
        if source is scene or not (in_source.width and in_source.height):
            return _shrunk(self._painted(*self._values(scene, window)), level)
        _, _, width, height = _shrunk_window(window, level)
        return resized(self._painted(*self._values(source, in_source)), width, height)

    def _painted(self, values: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
        pixels = values if values.dtype == np.uint8 else values.clip(0, 255).astype(np.uint8)
        if self._view.scaling.high is not None:
            pixels = cv2.LUT(np.ascontiguousarray(pixels), _CURVE)
        return pixels if valid is None else np.where(valid[..., None], pixels, BACKDROP)

    def _values(self, scene: Scene, window: Window) -> StoredPixels:
        """Red, green and blue on the model's scale, so that all scenes are shown alike."""
        pixels, valid = scene.read(window, self._view.bands_read)
        if valid is not None:
            pixels = np.where(valid[..., None], pixels, 0)
        # With the mask, nodata would be filled from its surroundings, which is slow and not shown.
        values = self._view.prepare(StoredPixels(pixels, None))
        channels = _colour_channels(self._view)
        if values.shape[2] != 3 or channels != [0, 1, 2]:
            values = values[..., channels]
        return StoredPixels(values, valid)


def level_within(window: Window, side: int) -> int:
    """The finest level at which a window's picture is at most `side` px wide and high."""
    return max(0, math.ceil(math.log2(max(window.width, window.height) / side)))


def _colour_channels(view: View) -> list[int]:
    names = view.scaling.band_names or []
    if {"red", "green", "blue"} <= set(names):
        return [names.index(colour) for colour in ("red", "green", "blue")]
    present = [channel for channel, band in enumerate(view.bands) if band]
    return present[:3] if len(present) >= 3 else [present[0]] * 3


def _blank(window: Window, level: int) -> np.ndarray:
    _, _, width, height = _shrunk_window(window, level)
    return np.tile(BACKDROP, (height, width, 1))


def _blocks(window: Window, level: int) -> list[Window]:
    """Row by row, which is the order that suits every kind of file."""
    left, top, right, bottom = window.bounds
    width = max(_BLOCK_WIDTH, 1 << level)
    height = max(_BLOCK_HEIGHT, 1 << level)
    return [
        Window(x, y, min(width, right - x), min(height, bottom - y))
        for y in range(top, bottom, height)
        for x in range(left, right, width)
    ]


def _touch(a: Window, b: Window) -> bool:
    return -a.width < a.x - b.x < b.width and -a.height < a.y - b.y < b.height


def _shrunk_window(window: Window, level: int) -> Window:
    return Window(*(math.ceil(number / 2**level) for number in window))


def _shrunk(pixels: np.ndarray, halvings: int) -> np.ndarray:
    """An odd last row or column is doubled, so that no pixel moves."""
    for _ in range(halvings):
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:
            pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pixels
