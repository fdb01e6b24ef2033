"""Cutting a magnified, and perhaps turned, piece out of a training image."""

from typing import NamedTuple

import cv2
import numpy as np
import shapely

from speckdet.imagery.radiometry.scaling import ABSENT
from speckdet.imagery.scene import Window
from speckdet.imagery.view import View, resized
from speckdet.loading.image_cache import ImageCache
from speckdet.structures.labels import Labels

#: An object that a crop cuts is kept if this share of it shows.
MIN_VISIBLE = 0.4
#: In px: what is painted over for an ignored point, and spared for a labelled one.
_POINT_SIDE = 12


class Crop(NamedTuple):
    pixels: np.ndarray  # (H, W, C) uint8 or float32, on the scale of 0 to 255; perhaps read-only
    labels: Labels  # objects only


class Cut(NamedTuple):
    """What to cut out of which image."""

    image: int
    labels: Labels  # all of the image's
    size: tuple[int, int]  # of the result
    magnification: float
    interpolation: int


def cut_upright(
    images: ImageCache, cut: Cut, target: np.ndarray | None, rng: np.random.Generator
) -> Crop:
    """Somewhere around `target`, or anywhere. It is smaller than asked if the image is."""
    view = images.views[cut.image]
    width, height = cut.size
    across, down = (cut.magnification * factor for factor in view.zoom)
    origin, bounds = np.reshape(view.extent, (2, 2))
    span = np.array([width / across, height / down]).round().clip(1, bounds).astype(int)
    if target is None:
        corner = rng.integers(bounds - span + 1)
    else:
        corner = (target - origin - rng.uniform(0.1, 0.9, 2) * span).round().clip(0, bounds - span)
    window = Window(*(origin + corner).astype(int).tolist(), *span.tolist())
    pixels, labels = _visible(
        images.read(cut.image, window), _near(cut.labels, window).shift(-window.x, -window.y)
    )
    if (across, down) == (1, 1):
        return Crop(pixels, labels)
    width = width if window.width >= round(width / across) else max(1, int(window.width * across))
    height = height if window.height >= round(height / down) else max(1, int(window.height * down))
    if min(view.zoom) < 1:  # As at inference, a finer scene is averaged down.
        pixels = resized(pixels, width, height, cut.interpolation)
    else:
        pixels = cv2.resize(pixels, (width, height), interpolation=cut.interpolation)
    return Crop(pixels, labels.scale(width / window.width, height / window.height))


def point_in_area(view: View, rng: np.random.Generator) -> np.ndarray | None:
    """None if it has no area, and so any place will do."""
    if view.area is None:
        return None
    parts = shapely.get_parts(view.area)
    part = parts[rng.choice(len(parts), p=shapely.area(parts) / view.area.area)]
    points = rng.uniform(part.bounds[:2], part.bounds[2:], (32, 2))
    inside = points[shapely.intersects_xy(part, *points.T)]
    return inside[0] if len(inside) else shapely.get_coordinates(part.representative_point())[0]


def turning(images: ImageCache, cut: Cut, angle: float) -> np.ndarray:
    """(2, 2), from the image's pixels to the result's."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin], [sin, cos]]) * images.views[cut.image].zoom * cut.magnification


def place_turned(
    images: ImageCache,
    cut: Cut,
    linear: np.ndarray,
    target: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """The centre of a turned piece that shows `target`, and little beyond the image."""
    origin, bounds = np.reshape(images.views[cut.image].extent, (2, 2))
    back = np.linalg.inv(linear)
    margin = np.minimum(0.4 * abs(back) @ cut.size, bounds / 2)
    if target is None:
        return origin + rng.uniform(margin, bounds - margin)
    return (target + back @ (rng.uniform(-0.4, 0.4, 2) * cut.size)).clip(
        origin + margin, origin + bounds - margin
    )


def cut_turned(images: ImageCache, cut: Cut, linear: np.ndarray, centre: np.ndarray) -> Crop:
    view = images.views[cut.image]
    middle = np.array(cut.size) / 2
    reach = abs(np.linalg.inv(linear)) @ middle + 2
    bounds = [view.scene.width, view.scene.height]
    low = np.maximum(centre - reach, 0).astype(int)
    high = np.minimum(centre + reach + 1, bounds).astype(int)
    window = Window(*low.tolist(), *(high - low).tolist())
    pixels = images.read(cut.image, window)
    near = _near(cut.labels, window)
    matrix = np.column_stack([linear, middle - linear @ centre])
    steps = np.ones(2)
    if min(view.zoom) < 1:
        pixels = resized(pixels, *np.ceil((high - low) * view.zoom).astype(int).tolist())
        steps = (high - low) / pixels.shape[1::-1]
    # OpenCV puts a pixel's centre at whole numbers, where labels have its edge.
    warp = np.column_stack([linear * steps, matrix[:, 2] + linear @ (low + steps / 2) - 0.5])
    parts = [
        cv2.warpAffine(
            pixels[..., first : first + 4],
            warp,
            cut.size,
            flags=cut.interpolation,
            borderValue=[ABSENT] * 4,
        )
        for first in range(0, pixels.shape[2], 4)  # It takes at most four bands at a time.
    ]
    labels = near.transform_inscribed(matrix)
    if labels.ignored.any():  # All of a region has to be painted over, its corners too.
        labels = Labels.join([labels.objects, near[near.ignored].transform(matrix)])
    return _visible(parts[0] if len(parts) == 1 else np.dstack(parts), labels)


def _near(labels: Labels, window: Window) -> Labels:
    """Moving all the labels of a large scene would take longer than cutting the piece."""
    if len(labels) < 300:
        return labels
    x0, y0, x1, y1 = labels.boxes.T
    left, top, right, bottom = window.bounds
    return labels[np.flatnonzero((x1 >= left) & (x0 <= right) & (y1 >= top) & (y0 <= bottom))]


def _visible(pixels: np.ndarray, labels: Labels) -> Crop:
    size = pixels.shape[1::-1]
    shown = labels.share_inside(*size)
    objects = labels[~labels.ignored & (shown >= MIN_VISIBLE)].clip(*size)
    if labels.ignored.any():
        pixels = _erased(pixels, labels[labels.ignored & (shown > 0)], objects)
    return Crop(pixels, objects)


def _erased(pixels: np.ndarray, regions: Labels, objects: Labels) -> np.ndarray:
    """Paint over ignored regions, so that no detector learns their contents as background."""
    if not len(regions):
        return pixels
    erased = np.zeros(pixels.shape[:2], bool)
    for shapes, value in ((regions, True), (objects, False)):
        if shapes.kind == "oriented":
            erased[oriented_mask(shapes, erased.shape)] = value
            continue
        for x0, y0, x1, y1 in shapes.sized(_POINT_SIDE).pixel_bounds.clip(0).tolist():
            erased[y0:y1, x0:x1] = value
    return np.where(erased[..., None], np.median(pixels, axis=(0, 1)).astype(pixels.dtype), pixels)


def oriented_mask(shapes: Labels, size: tuple[int, ...]) -> np.ndarray:
    """(H, W) bool: the pixels that these boxes cover."""
    mask = np.zeros(size[:2], np.uint8)
    for corners in (16 * (shapes.corners - 0.5)).round().astype(np.int32):
        cv2.fillConvexPoly(mask, corners, 1, shift=4)
    return mask > 0
