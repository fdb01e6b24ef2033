"""Which pixels hold no data, where a value says so."""

import cv2
import numpy as np

#: Fills that files use without declaring them. No image means one of these.
_FILLS = (-999, -9999, -32767, -32768, -99999)
_HUGE = 1e30
#: In px. A saturated patch that is longer than this is no object.
LARGEST_OBJECT = 256
#: In px. Up to this length a patch is an object even with a hard edge, unless it is a rectangle.
_SPECK, _LEAST_HOLE_AREA = 32, 36
#: So is one of up to so many px that fills less than this share of its hull, as an airplane does.
_LONGEST_WINGED, _WINGED = 128, 0.7


def certain_nodata(pixels: np.ndarray, declared: float | None) -> np.ndarray | None:
    """(H, W, bands) to (H, W) bool, or None if there is none: values that no object can have."""
    kind = pixels.dtype.kind
    masks = []
    if kind != "u" and not _FILLS[0] < pixels.min() <= pixels.max() < _HUGE:  # NaN comes here too
        masks.append((np.isin(pixels, _FILLS) | ~(abs(pixels) < _HUGE)).any(axis=2))
    if declared is not None and declared not in _range_ends(pixels.dtype):
        # One band may well be 0 in deep water, but a negative fill spoils its pixel.
        spoil = np.any if declared < 0 else np.all
        masks.append(spoil(pixels == declared, axis=2))
    return np.logical_or.reduce(masks) if masks else None


def doubtful_values(dtype: np.dtype, bands: int, declared: float | None) -> list[float]:
    """Those at the end of a type's range, which may be a fill, or a saturated or black object."""
    values = {declared} & set(_range_ends(dtype))
    if dtype == np.uint16:
        values |= {65535, 0} - {declared} if bands >= 3 else {65535}
    elif dtype.itemsize > 1 and bands >= 3 and declared != 0:
        values.add(0)
    return sorted(value for value in values if value is not None)


def _range_ends(dtype: np.dtype) -> tuple[int, ...]:
    return {"uint8": (0, 255), "uint16": (65535,)}.get(dtype.name, ())


def equal_in_all_bands(pixels: np.ndarray, value: float) -> np.ndarray | None:
    """(H, W) bool, or None if no pixel is."""
    mask = pixels[..., 0] == value
    for band in range(1, pixels.shape[2]):
        if mask.any():
            mask &= pixels[..., band] == value
    return mask if mask.any() else None


def without_objects(pixels: np.ndarray, mask: np.ndarray, value: float) -> np.ndarray:
    """Of the patches in `mask`, which all have `value`, the collars, holes and stripes.

    Optics blur an object, so the pixels around a saturated one are already on their way to it.
    A hole is cut into the image, and has no such rim.
    """
    count, patches, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    width, height, area = stats[:, 2:].T
    distance = abs(pixels.mean(axis=2, dtype=np.float32) - value)
    owners = patches.astype(np.float32)
    rings = []
    for _ in range(3):
        grown = np.where(owners > 0, owners, cv2.dilate(owners, _CROSS))
        ring = grown != owners
        members = grown[ring].astype(int)
        owners = grown
        total, size = (np.bincount(members, weights, count) for weights in (distance[ring], None))
        rings.append(total / np.maximum(size, 1))
    soft = rings[0] < 0.8 * rings[2]
    length = np.maximum(width, height)
    rectangle = (area == width * height) & (area >= _LEAST_HOLE_AREA)
    is_object = (soft & (length <= LARGEST_OBJECT)) | ((length <= _SPECK) & ~rectangle)
    for patch in np.flatnonzero(~is_object & ~rectangle & (length <= _LONGEST_WINGED)):
        x, y = stats[patch, :2]
        pixels_of_patch = patches[y : y + height[patch], x : x + width[patch]] == patch
        hull = cv2.convexHull(cv2.findNonZero(pixels_of_patch.astype(np.uint8)))
        is_object[patch] = area[patch] < _WINGED * cv2.contourArea(hull)
    return mask & ~is_object[patches]


_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def fill_nodata(pixels: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """Give nodata the nearest valid pixel's value, so that its border is no edge to detect."""
    if valid is None or valid.all():
        return pixels
    if not valid.any():
        return np.zeros_like(pixels)
    _, nearest = cv2.distanceTransformWithLabels(
        (~valid).astype(np.uint8), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return pixels[valid][nearest - 1]
