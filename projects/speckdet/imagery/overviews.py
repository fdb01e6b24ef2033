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
#: An overview may differ from the scene's means by these shares of two variances. One is that of
#: the pixels around their mean, all of which a copy of the nearest pixels has. The other is that of
#: the means themselves, and allows for JPEG.
_OF_DETAIL, _OF_CONTRAST = 0.5, 0.02


class _Match(NamedTuple):
    """Of one window, in squared values."""

    error: float
    allowed: float


def sound_overview(scene: Scene, bands: list[int], most_factor: float) -> Scene | None:
    """The smallest that is shrunk by at most this, if it is a smooth copy of today's pixels."""
    overview = scene.overview(most_factor)
    if overview is None or _may_have_a_collar(overview, bands):
        return None
    side = max(8, _SIDE * overview.width // scene.width)
    windows = overview.spread_windows(_WINDOWS, side)
    matches = ordered_map(partial(_match, scene, overview, bands), windows, scene.readers)
    errors, allowed = np.array([match for match in matches if match]).reshape(-1, 2).T
    # The first sees nearest pixels, and the second an edit in one place.
    if errors.sum() < allowed.sum() and (errors <= 2 * (allowed + allowed.mean())).all():
        return overview
    logger.info(
        "%s: its overviews could not be shown to be smooth, current copies of it, so all of its "
        "pixels are read. `gdaladdo -r average` makes new ones.",
        scene.name,
    )
    return None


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


def _match(scene: Scene, overview: Scene, bands: list[int], window: Window) -> _Match | None:
    """None if neither has data there."""
    small, small_valid = overview.read(window, bands)
    pixels, valid = scene.read(window.scaled(overview, scene), bands)
    size = window.width, window.height
    grey = _grey(pixels, valid)
    means = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    known = np.isfinite(means)
    if not known.any():
        return None
    detail = cv2.resize(grey * grey, size, interpolation=cv2.INTER_AREA) - means * means
    # Where only the overview has nodata, it is out of date, and its 0 counts against it.
    errors = (np.nan_to_num(_grey(small, small_valid)) - means) ** 2
    allowed = _OF_DETAIL * detail[known].mean() + _OF_CONTRAST * means[known].var()
    return _Match(errors[known].mean(), allowed)


def _grey(pixels: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """(H, W) float64, with NaN on nodata."""
    if valid is not None:
        pixels = np.where(valid[..., None], pixels, np.nan)
    return pixels @ np.full(pixels.shape[2], 1 / pixels.shape[2])
