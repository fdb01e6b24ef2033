"""The black or white collar that warping or clipping leaves around an 8-bit map, undeclared."""

import cv2
import numpy as np

from speckdet.imagery.radiometry.nodata import LARGEST_OBJECT, equal_in_all_bands
from speckdet.imagery.scene import Scene, StoredPixels, Window

#: In px. A collar is longer than this, and an island in it, such as a ship, is not.
_LONG = 128
#: A collar is somewhere as thick as this square, or half as thick along the scene's edge.
_SOLID = np.ones((25, 25), np.uint8)
#: So many px of a window's border have the value, or no collar is looked for in it.
_LEAST_CROSSING = 8
#: The pixels next to a collar differ from it by this much, and by this share of those further in.
_LEAST_STEP, _HARD = 3, 0.8


def without_collar(
    stored: StoredPixels, scene: Scene, window: Window, bands: list[int]
) -> StoredPixels:
    """What was read of a window, with any collar in it as nodata."""
    if scene.dtype != "uint8" or not scene.ground:
        return stored
    pixels, valid = stored
    # A collar comes in from the scene's edge, so the border of most windows rules it out.
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    if valid is not None:
        border = border[np.concatenate([valid[0], valid[-1], valid[:, 0], valid[:, -1]])]
    for value in (0, 255):
        crossing = equal_in_all_bands(border[None], value)
        if crossing is None or crossing.sum() < _LEAST_CROSSING:
            continue
        collar = _collar_in(pixels, value, scene, window, bands)
        if collar is not None and collar.any():
            valid = ~collar if valid is None else valid & ~collar
    return StoredPixels(pixels, valid)


def _collar_in(
    pixels: np.ndarray, value: int, scene: Scene, window: Window, bands: list[int]
) -> np.ndarray | None:
    """(H, W) bool. A window is judged together with the ground around it."""
    around = window.grown(LARGEST_OBJECT, scene.width, scene.height)
    x0, y0, x1, y1 = around.bounds
    is_edge = np.array([x0 == 0, y0 == 0, x1 == scene.width, y1 == scene.height])
    # Far from the edge, a region can't be followed there. A corner of its value vouches for it.
    in_a_corner = not is_edge.all() and (scene.corners(bands) == value).all(axis=1).any()
    if not (is_edge.any() or in_a_corner):
        return None
    if around != window:
        pixels = scene.read_stored(around, bands).pixels
    mask = equal_in_all_bands(pixels, value)
    assert mask is not None
    inner = window.seen_from(around).slices
    if mask.all():
        return mask[inner] if max(mask.shape) > _LONG else None
    solid = cv2.erode(mask.astype(np.uint8), _SOLID) > 0
    if not solid.any():
        return None
    _, regions, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    leads_out = (_sides_touched(stats, mask.shape) & (is_edge | in_a_corner)).any(axis=1)
    collar = np.zeros_like(mask)
    for number in np.flatnonzero(leads_out & (stats[:, 2:4].max(axis=1) > _LONG)):
        region = regions == number
        core = region & solid
        if core.any() and _is_cut(pixels, region, value) and not _has_islands(core, is_edge):
            collar |= region
    return collar[inner]


def _sides_touched(stats: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(N, 4) bool, for the left, top, right and bottom, from OpenCV's statistics of regions."""
    x, y, width, height, _ = stats.T
    return np.column_stack([x == 0, y == 0, x + width == shape[1], y + height == shape[0]])


def _is_cut(pixels: np.ndarray, region: np.ndarray, value: int) -> bool:
    """Dark water, cloud and a saturated roof fade into what is around them. A collar does not."""
    distance = cv2.distanceTransform((~region).astype(np.uint8), cv2.DIST_L1, 3)
    rings = [pixels[distance == steps] for steps in (1, 3)]
    if not len(rings[1]):
        return False
    beside, further = (np.median(abs(ring.mean(axis=1) - value)) for ring in rings)
    return bool(beside >= max(_LEAST_STEP, _HARD * further))


def _has_islands(core: np.ndarray, is_edge: np.ndarray) -> bool:
    """Ships in black water, or vehicles on white snow, show that it is ground."""
    stats = cv2.connectedComponentsWithStats((~core).astype(np.uint8))[2][1:]
    goes_on = (_sides_touched(stats, core.shape) & ~is_edge).any(axis=1)
    return bool((~goes_on & (stats[:, 2:4].max(axis=1) <= _LONG + len(_SOLID))).any())
