"""The one place where a scene is opened."""

from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from rasterio.io import DatasetReaderBase

from speckdet.errors import SpeckDetError
from speckdet.imagery.io.arrays import ArrayScene, pillow_scene
from speckdet.imagery.io.data_arrays import data_array_scene, is_data_array
from speckdet.imagery.io.drivers import IMAGE_SUFFIXES
from speckdet.imagery.io.products.band_files import BandFiles, open_band_files
from speckdet.imagery.io.products.safe import is_product, open_product
from speckdet.imagery.io.products.sentinel2 import METADATA_NAMES
from speckdet.imagery.io.products.side_items import dated_by_item
from speckdet.imagery.io.products.stac import open_item
from speckdet.imagery.io.raster import RasterScene
from speckdet.imagery.io.sources import Source, find_sources
from speckdet.imagery.io.urls import file_name, is_url
from speckdet.imagery.scene import Scene

#: The last is rasterio's open data set, which has no types.
Image = Source | np.ndarray | PIL.Image.Image | Any
_ITEM_SUFFIXES = (".json", ".geojson")


def open_scene(image: Image) -> Scene:
    """A path, a URL, a Pillow image, a rasterio data set, or an array of (height, width, bands)."""
    if isinstance(image, Scene):
        return image
    if isinstance(image, BandFiles):
        return dated_by_item(open_band_files(*image), image.files)
    if isinstance(image, str) and is_url(image):
        suffix = file_name(image).suffix.lower()
        is_item = suffix in _ITEM_SUFFIXES or ("/items/" in image and suffix not in IMAGE_SUFFIXES)
        return open_item(image) if is_item else RasterScene(image)
    if isinstance(image, str | Path):
        return _open_path(Path(image))
    if isinstance(image, PIL.Image.Image):
        return _unread_file(image) or pillow_scene(image)
    if isinstance(image, DatasetReaderBase):
        if image.closed:
            raise SpeckDetError(f"{image.name} is closed. Pass it while it is open, or its path.")
        return RasterScene(image) if image.count else _open_path(Path(image.name))
    if is_data_array(image):
        return data_array_scene(image)
    try:
        return ArrayScene(np.asanyarray(image))
    except ValueError:
        raise SpeckDetError(
            f"A {type(image).__name__} is no image. Pass a path, an array or an open data set."
        ) from None


def _open_path(path: Path) -> Scene:
    if path.name in METADATA_NAMES:
        path = path.parent
    if is_product(path):
        return open_product(path)
    if path.suffix.lower() == ".zip" and path.is_file():
        raise SpeckDetError(f"{path} is no Sentinel-2 product. Unzip it, and pass the folder.")
    if path.is_dir():
        only, *others = find_sources([path])
        if others:
            raise SpeckDetError(f"{path} holds {1 + len(others)} scenes. Pass them one at a time.")
        return open_scene(only)
    if path.suffix.lower() in _ITEM_SUFFIXES:
        return open_item(path)
    return dated_by_item(RasterScene(path), [path])


def _unread_file(image: PIL.Image.Image) -> Scene | None:
    """Pillow drops georeferencing and the low bits of deep colour, so GDAL reads what it hasn't."""
    name = getattr(image, "filename", "")
    unread = getattr(image, "tile", None) and not image.tell() and not image.decoderconfig  # type: ignore[attr-defined]
    if unread and name and Path(name).suffix.lower() in (".tif", ".tiff", ".png", ".jpg", ".jpeg"):
        return RasterScene(Path(name))
    return None
