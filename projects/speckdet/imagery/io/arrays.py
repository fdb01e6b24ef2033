"""Scenes whose pixels are already in memory."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from speckdet.errors import SpeckDetError
from speckdet.imagery.scene import Band, Encoding, Scene, StoredPixels, Window, select_bands
from speckdet.words import counted

_RGB = ("red", "green", "blue")
#: An array with no more rows than this, and more bands, has its bands first.
_MOST_BANDS = 16


class ArrayScene(Scene):
    """(H, W), (H, W, bands) or (bands, H, W), red first. What a masked array hides is nodata."""

    def __init__(
        self,
        pixels: np.ndarray,
        name: str = "array",
        band_names: tuple[str | None, ...] = (),
        encoding: Encoding | None = None,
    ):
        if pixels.ndim not in (2, 3) or 0 in pixels.shape or pixels.dtype.kind not in "uif":
            raise SpeckDetError(
                f"An array of shape {pixels.shape} and type {pixels.dtype} is not an image. Pass "
                "numbers shaped (height, width) or (height, width, bands)."
            )
        if pixels.ndim == 3 and len(pixels) <= _MOST_BANDS < pixels.shape[2]:
            self.notes = (f"its first axis is read as {counted(len(pixels), 'band')}",)
            pixels = pixels.transpose(1, 2, 0)
        self._pixels = np.atleast_3d(np.ma.getdata(pixels))
        self._names = band_names
        self._encoding = encoding
        self._hidden = np.atleast_3d(np.ma.getmask(pixels)) if np.ma.is_masked(pixels) else None
        self.name = name
        self.path = Path(name)
        self.readers = 1
        self.dtype = pixels.dtype.name
        self.height, self.width, self.count = self._pixels.shape
        self.bands = list(range(1, self.count + 1))

    @cached_property
    def digest(self) -> str:
        """Of its pixels and its place, since it has no path to be known by."""
        state = hashlib.sha256(repr((self._pixels.shape, self.ground)).encode())
        for window in self.windows():
            state.update(self._pixels[window.slices].tobytes())
        return state.hexdigest()

    def band(self, number: int) -> Band:
        return Band(self._names[number - 1] if self._names else None, self._encoding)

    def read_stored(self, window: Window, bands: list[int]) -> StoredPixels:
        valid = None if self._hidden is None else ~self._hidden[window.slices].all(axis=2)
        return StoredPixels(select_bands(self._pixels[window.slices], bands), valid)


def pillow_scene(image: Image.Image) -> Scene:
    """With the pixels that its file would give."""
    if image.format in ("JPEG", "MPO", "PNG", "WEBP"):
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
        return ArrayScene(pixels.astype(pixels.dtype.newbyteorder("=")), "image")
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if not image.has_transparency_data:
        pixels = np.asarray(image.convert(mode))
    else:
        both = np.asarray(image.convert(f"{mode}A"))
        pixels = np.ma.array(both[..., :-1], mask=(both[..., -1:] == 0).repeat(len(mode), axis=2))
    return ArrayScene(pixels, "image", _RGB if mode == "RGB" else ())
