"""The EXIF orientation of a picture, by which viewers and labelling tools turn it."""

import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import rasterio
from PIL import ExifTags, Image, PngImagePlugin, WebPImagePlugin

from speckdet.imagery.scene import Window

#: GDAL reads the EXIF tags of a JPEG alone. These read a header, and no pixels.
_HEADER_READERS = {"PNG": PngImagePlugin.PngImageFile, "WEBP": WebPImagePlugin.WebPImageFile}


def orientation_of(file: rasterio.DatasetReader, path: Path | None) -> int:
    """From 1, upright, to 8. A georeferenced image is placed by its georeferencing instead."""
    if not file.transform.is_identity or file.gcps[0] or file.rpcs:
        return 1
    tag = file.tags().get("EXIF_Orientation")
    if tag is None and path:
        tag = str(_exif(path, file.driver).get(ExifTags.Base.Orientation))
    return int(tag) if tag in list("12345678") else 1


def stored_window(window: Window, orientation: int, width: int, height: int) -> Window:
    """Where a window lies in the file, for an image that is of this size when upright."""
    x = width - window.x - window.width if orientation in (2, 3, 6, 7) else window.x
    y = height - window.y - window.height if orientation in (3, 4, 7, 8) else window.y
    if orientation > 4:
        return Window(y, x, window.height, window.width)
    return Window(x, y, window.width, window.height)


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        array = array.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    return array[::-1] if orientation in (3, 4, 7, 8) else array


def _exif(path: Path, driver: str) -> dict[int, object]:
    """Empty if Pillow can't read it. Whether the image is sound is for GDAL to say."""
    exif = Image.Exif()
    with suppress(OSError, SyntaxError, ValueError, struct.error), path.open("rb") as content:
        if driver == "GTiff":
            exif.load_from_fp(content)
        elif driver in _HEADER_READERS:
            exif.load(_HEADER_READERS[driver](content).info.get("exif", b""))
        return dict(exif)
    return {}
