"""Whether two scenes show one moment, by their pixels on the ground that they share.

A copy may be shifted, resampled, recompressed or toned differently. What none of that explains is
a change: an object, a shadow or a cloud that only one of them has.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from speckdet.imagery.geo.coverage import Coverage, windows_over
from speckdet.imagery.geo.footprints import local_matrix, moved
from speckdet.imagery.scene import Window
from speckdet.imagery.view import View

#: In the model's px: the side of the blocks that are compared, and how far one may be shifted.
_BLOCK, _LARGEST_SHIFT = 256, 8
#: In px: the most that is read of either scene at once.
_LARGEST_READ = 2048
#: A pixel has changed if it is off by this share of its block's contrast, and by so many levels.
_CONTRAST_SHARE, _LEAST_LEVELS = 0.15, 10
#: So many changed pixels in one patch are an object.
_LEAST_AREA = 4
#: Outside an area of interest, only so many blocks are read.
_BLOCKS_OUTSIDE = 16
_BLACK, _WHITE = 5, 250
_AROUND = np.ones((3, 3), np.uint8)


class _Grey(NamedTuple):
    levels: np.ndarray  # (H, W) float32, from 0 to 255
    valid: np.ndarray  # (H, W) float32, 1 where there is data


def difference(first: Coverage, second: Coverage) -> float | None:
    """Infinite if anything has changed. Else their mean difference in levels of 255, which is 0
    for tiles of one mosaic. None if they share no pixels to go by.
    """
    if not (first.view.scene.resolution and second.view.scene.resolution):
        return None
    fine, coarse = sorted([first, second], key=lambda each: max(each.view.scene.resolution or ()))
    zoom = min(1, *coarse.view.zoom)
    differences = []
    with coarse.view.scene, fine.view.scene:
        for window in _shared_blocks(coarse, fine, zoom):
            block = _read(coarse.view, window)
            other = _read_onto(fine.view, coarse.view, window)
            shared = (block.valid == 1) & (other.valid == 1)
            if not shared.any():
                continue
            differences.append(float(abs(block.levels - other.levels)[shared].mean()))
            if differences[-1] and _has_changed(_shrunk(block, zoom), _shrunk(other, zoom)):
                return math.inf
    return float(np.mean(differences)) if differences else None


def _shared_blocks(coarse: Coverage, fine: Coverage, zoom: float) -> list[Window]:
    scene = coarse.view.scene
    shared = coarse.data.intersection(moved(fine.data, fine.view.scene, scene)).buffer(-0.5)
    finer_by = max(scene.resolution or ()) / min(fine.view.scene.resolution or ())
    side = max(32, round(min(_BLOCK / zoom, _LARGEST_READ / finer_by)))
    # They overlap, since a block's rim is not compared.
    margin = max(4, side // 32)
    blocks = [
        window.grown(margin, scene.width, scene.height)
        for window in windows_over(shared, scene, side)
    ]
    if (area := coarse.view.area) is None:
        return blocks
    step = math.ceil(len(blocks) / _BLOCKS_OUTSIDE)
    return [
        block
        for number, block in enumerate(blocks)
        if number % step == 0 or area.intersects(shapely.box(*block.bounds))
    ]


def _read(view: View, window: Window) -> _Grey:
    stored = view.scene.read(window, view.bands_read)
    # One band, green in a colour image: a copy's tones may be changed and clipped band by band.
    levels = view.prepare(stored)[..., 1].astype(np.float32)
    # Warping leaves a black collar, which the file may not declare as nodata.
    valid = stored.pixels.any(axis=2)
    if stored.valid is not None:
        valid &= stored.valid
    return _Grey(levels.clip(0, 255), valid.astype(np.float32))


def _read_onto(view: View, target: View, window: Window) -> _Grey:
    """What a view shows of another's window, on that one's grid."""
    size = np.array([window.width, window.height])
    matrix = local_matrix(np.add(window[:2], size / 2), target.scene, view.scene).round(6)
    linear = matrix[:, :2]
    origin = linear @ window[:2] + matrix[:, 2]
    corners = origin + (size * [[0, 0], [1, 0], [0, 1], [1, 1]]) @ linear.T
    limits = np.array([view.scene.width, view.scene.height])
    start = np.floor(corners.min(axis=0) - 1).clip(0, limits - 1).astype(int)
    end = np.ceil(corners.max(axis=0) + 1).clip(start + 1, limits).astype(int)
    grey = _read(view, Window(*start.tolist(), *(end - start).tolist()))
    grey = _shrunk(grey, 1 / math.sqrt(abs(np.linalg.det(linear))))
    scale = grey.levels.shape[::-1] / (end - start)
    # OpenCV puts whole numbers at the centres of pixels.
    shift = (origin + linear @ [0.5, 0.5] - start) * scale - 0.5
    return _warped(grey, np.column_stack([linear * scale[:, None], shift]), size.tolist())


def _warped(grey: _Grey, to_source: np.ndarray, size: list[int]) -> _Grey:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    levels, valid = (cv2.warpAffine(plane, to_source, size, flags=flags) for plane in grey)
    return _Grey(levels, valid.round(3))


def _shrunk(grey: _Grey, zoom: float) -> _Grey:
    if zoom > 0.9:
        return grey
    size = [max(1, round(side * zoom)) for side in grey.levels.shape[::-1]]
    levels, valid = (cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in grey)
    return _Grey(levels, valid.round(3))


def _has_changed(first: _Grey, second: _Grey) -> bool:
    if not _differs(first, second):
        return False
    shared = (first.valid == 1) & (second.valid == 1)
    planes = [(grey.levels - grey.levels[shared].mean()) * shared for grey in (first, second)]
    (x, y), _ = cv2.phaseCorrelate(*planes)
    if not math.hypot(x, y) <= _LARGEST_SHIFT:
        return True
    size = list(first.levels.shape[::-1])
    return _differs(first, _warped(second, np.array([[1, 0, x], [0, 1, y]]), size))


def _differs(first: _Grey, second: _Grey) -> bool:
    # The rim of the shared ground has resampling's fringes, and a blur takes in what is beyond it.
    shared = ((first.valid == 1) & (second.valid == 1)).astype(np.uint8)
    inner = cv2.erode(shared, _AROUND, iterations=3, borderValue=(0,)) > 0
    if not inner.any():
        return False
    a = first.levels.round().astype(np.uint8)
    b = second.levels.round().astype(np.uint8)
    return _has_more(a, b, inner) or _has_more(b, a, inner)


def _has_more(levels: np.ndarray, other: np.ndarray, inner: np.ndarray) -> bool:
    """Whether it has a patch that the other, in its tones, has nothing like within a pixel."""
    # Near where the other is clipped to white or black, this one may be anything beyond that.
    may_be_above = cv2.dilate(other, _AROUND, iterations=2) >= _WHITE
    may_be_below = cv2.erode(other, _AROUND, iterations=2) <= _BLACK
    levels = cv2.GaussianBlur(levels, (5, 5), 1)
    other = cv2.GaussianBlur(other, (5, 5), 1)
    expected = cv2.LUT(other, _tone_curve(other[inner], levels[inner]))
    above = np.where(may_be_above, 0, cv2.subtract(levels, cv2.dilate(expected, _AROUND)))
    below = np.where(may_be_below, 0, cv2.subtract(cv2.erode(expected, _AROUND), levels))
    tolerance = max(_LEAST_LEVELS, _CONTRAST_SHARE * float(np.ptp(levels[inner])))
    changed = (np.maximum(above, below) > tolerance) & inner
    areas = cv2.connectedComponentsWithStats(changed.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return bool((areas >= _LEAST_AREA).any())


def _tone_curve(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(256,) uint8: for each level of the source, the level of the same rank in the target.
    Black and white go to about where the clipping began, but never to a level as rare as objects.
    """
    counts = np.bincount(source, minlength=256)
    up_to = counts.cumsum()
    blacks = up_to[_BLACK]
    whites = counts[_WHITE:].sum()
    ranks = (up_to - counts / 2).clip(0.85 * blacks, len(source) - 0.85 * whites)
    levels = np.searchsorted(np.bincount(target, minlength=256).cumsum(), ranks)
    return levels.clip(target.min(), target.max()).astype(np.uint8)
