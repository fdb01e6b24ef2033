"""Windows of scored images at their true pixels, for the report's gallery and for comparisons."""

from typing import TypeVar

import numpy as np
import shapely

from speckdet.imagery.scene import Window
from speckdet.imagery.view import View
from speckdet.inference.tiling import plan_tiles
from speckdet.structures.shapes import Shapes
from speckdet.visualization.drawing import to_rgb

S = TypeVar("S", bound=Shapes)


def windows_of(view: View, side: int) -> list[Window]:
    """Those with ground that was scored. They don't overlap."""
    windows = [tile.window for tile in plan_tiles(view.scene.width, view.scene.height, side, 0)]
    if view.area is None:
        return windows
    return [window for window in windows if view.area.intersects(shapely.box(*window.bounds))]


def in_window(shapes: S, view: View, window: Window) -> S:
    """Those centred in it, in its pixels. One centred off the image goes to the nearest window."""
    centres = shapes.centres.clip(0, [view.scene.width - 1, view.scene.height - 1])
    offsets = centres - [window.x, window.y]
    inside = ((offsets >= 0) & (offsets < [window.width, window.height])).all(axis=1)
    return shapes[inside].shift(-window.x, -window.y)


def window_pixels(view: View, window: Window) -> np.ndarray:
    """Ground that was not scored is darkened."""
    with view.scene:
        pixels = to_rgb(view.read(window).pixels)
    if view.area is None:
        return pixels
    y, x = np.mgrid[window.slices] + 0.5
    return np.where(shapely.intersects_xy(view.area, x, y)[..., None], pixels, pixels // 3)
