"""Whether a file's overview, a smaller copy that it holds of itself, can be read in its place."""

import logging
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from speckdet.imagery.scene import Scene, Window
from speckdet.threads import ordered_map

logger = logging.getLogger(__name__)

#: So many windows across and down are compared, each of about this side in the scene's px.
_WINDOWS, _SIDE = 4, 256
#: The nearest pixel is taken to be the first of a block, or the one in its middle.
_NEAREST = (cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT)


class _Tolerance(NamedTuple):
    """How far an overview may be from the scene's means, as shares of two variances."""

    #: That of the pixels around their mean, all of which a copy of the nearest pixels has.
    of_detail: float
    #: That of the means themselves, which allows for rounding or JPEG.
    of_contrast: float


_EXACT = _Tolerance(0.005, 0.002)
_SMOOTH = _Tolerance(0.5, 0.02)


def sound_overview(scene: Scene, bands: list[int], most_factor: float) -> Scene | None:
    """The smallest that is shrunk by at most this, and gives what shrinking the scene would.

    At the size that a model sees, JPEG costs a few objects in a hundred, and more of the tiniest.
    So unless an overview is exact, it has to be twice as large, and shrinking it evens that out.
    """
    smallest = scene.overview(most_factor)
    if smallest is None or _may_have_a_collar(smallest, bands):
        return None
    larger = scene.overview(most_factor / 2)
    if smallest is not larger and _fits(scene, smallest, bands, _EXACT):
        return smallest
    if larger is None or _fits(scene, larger, bands, _SMOOTH):
        return larger
    logger.info(
        "%s: its overviews could not be shown to be smooth, current copies of it, so all of its "
        "pixels are read. `gdaladdo -r average` makes new ones.",
        scene.name,
    )
    return None


def _fits(scene: Scene, overview: Scene, bands: list[int], tolerance: _Tolerance) -> bool:
    """In a sample. One that is blank shows nothing."""
    side = max(8, _SIDE * overview.width // scene.width)
    compare = partial(_variances, scene, overview, bands)
    rows = ordered_map(compare, overview.sample_windows(_WINDOWS, side), scene.readers)
    errors, detail, contrast, *from_pixels = np.reshape([row for row in rows if row], (-1, 5)).T
    if np.sum(from_pixels, axis=1).min() < errors.sum():
        return False
    allowed = tolerance.of_detail * detail + tolerance.of_contrast * contrast
    # The first sees a fault all over, and the second an edit in one place.
    return errors.sum() < allowed.sum() and (errors <= 2 * (allowed + allowed.mean())).all()


def _may_have_a_collar(overview: Scene, bands: list[int]) -> bool:
    """One that is not declared is known by its hard edge, which shrinking has softened."""
    if overview.dtype != "uint8":
        return False
    for x in (0, overview.width - 1):
        for y in (0, overview.height - 1):
            corner = Window(x, y, 1, 1)
            pixel, valid = overview.read_stored(corner, bands)
            is_declared = (valid is not None and not valid.any()) or (
                pixel == overview.nodata
            ).all()
            if not is_declared and ((pixel == 0).all() or (pixel == 255).all()):
                return True
    return False


def _variances(scene: Scene, overview: Scene, bands: list[int], window: Window) -> list[float]:
    """The overview's error, the scene's detail and contrast, and how far the overview is from a
    copy of the nearest pixels, in both ways. Empty where the scene has no data.
    """
    small, small_valid = overview.read(window, bands)
    pixels, valid = scene.read(window.scaled(overview, scene), bands)
    size = window.width, window.height
    grey = _grey(pixels, valid)
    means = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    known = np.isfinite(means)
    if not known.any():
        return []
    detail = cv2.resize(grey * grey, size, interpolation=cv2.INTER_AREA) - means * means
    # Where only the overview has nodata, it is out of date, and its 0 counts against it.
    shown = np.nan_to_num(_grey(small, small_valid))
    copies = [cv2.resize(grey, size, interpolation=way) for way in _NEAREST]
    error, *from_pixels = (((shown - each) ** 2)[known].mean() for each in (means, *copies))
    return [error, detail[known].mean(), float(means[known].var()), *from_pixels]


def _grey(pixels: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """(H, W) float64, with NaN on nodata."""
    if valid is not None:
        pixels = np.where(valid[..., None], pixels, np.nan)
    return pixels @ np.full(pixels.shape[2], 1 / pixels.shape[2])
