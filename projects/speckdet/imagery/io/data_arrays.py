"""xarray's arrays, with the place on the map that rioxarray gives them. Neither is imported."""

from typing import Any

import numpy as np
from rasterio.crs import CRS

from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.georeference import Grid
from speckdet.imagery.io.arrays import ArrayScene
from speckdet.imagery.io.tags import unit_name
from speckdet.imagery.radiometry.bands import band_name
from speckdet.imagery.scene import Encoding, Scene


def is_data_array(image: object) -> bool:
    return hasattr(image, "dims") and hasattr(image, "attrs")


def data_array_scene(array: Any) -> Scene:
    """Its dimensions may come in any order."""
    if hasattr(array, "data_vars"):
        raise SpeckDetError("A Dataset is no image. Pass its `to_array()`, or one variable.")
    if not hasattr(array, "rio") and "spatial_ref" in array.coords:
        raise SpeckDetError("This array is a map. Import rioxarray, so that its place can be read.")
    crs = array.rio.crs if hasattr(array, "rio") else None
    dims = list(array.dims)
    if {"y", "x"} <= set(dims):
        axes = [dims.index("y"), dims.index("x")]
    elif crs:
        axes = [dims.index(array.rio.y_dim), dims.index(array.rio.x_dim)]
    else:
        return ArrayScene(np.asarray(array))
    pixels = np.moveaxis(np.asarray(array), axes, [0, 1])
    others = [dim for axis, dim in enumerate(dims) if axis not in axes]
    stacked = [dim for dim, size in zip(others, pixels.shape[2:]) if size > 1]
    if len(stacked) > 1 or stacked == ["time"]:
        raise SpeckDetError(
            f"This array is several images, along {' and '.join(stacked)}. Choose one, with `isel`."
        )
    pixels = _as_stored(pixels.reshape(*pixels.shape[:2], -1), array)
    encoding = Encoding(array.attrs.get("scale_factor", 1), array.attrs.get("add_offset", 0))
    scene = ArrayScene(
        pixels,
        band_names=_band_names(array, others, pixels.shape[2]),
        encoding=None if encoding == Encoding() else encoding,
    )
    scene.unit = unit_name(str(array.attrs.get("units", "")))
    if hasattr(array, "rio") and array.rio.nodata is not None:
        scene.nodata = float(array.rio.nodata)
    if crs:
        # From its coordinates, since the stored transform is out of date after slicing with a step.
        scene.ground = Grid(CRS.from_user_input(crs), array.rio.transform(recalc=True))
    return scene


def _as_stored(pixels: np.ndarray, array: Any) -> np.ndarray:
    """`masked=True` turns a file's integers into floats, only so that nodata can be NaN."""
    stored = np.dtype(getattr(array, "encoding", {}).get("rasterio_dtype", pixels.dtype))
    if pixels.dtype.kind != "f" or stored.kind not in "iu":
        return pixels
    hidden = np.isnan(pixels)
    with np.errstate(invalid="ignore"):
        whole = np.where(hidden, 0, pixels).astype(stored)
    return np.ma.array(whole, mask=hidden) if ((whole == pixels) | hidden).all() else pixels


def _band_names(array: Any, dims: list[str], count: int) -> tuple[str | None, ...]:
    """From labels along its bands, else from the file's descriptions."""
    described = np.atleast_1d(array.attrs.get("long_name", ())).tolist()
    for dim in dims:
        labels = np.asarray(array.coords[dim]).tolist() if dim in array.coords else []
        if len(labels) != count:
            continue
        if all(isinstance(label, str) for label in labels):
            return tuple(map(band_name, labels))
        # rioxarray numbers the bands from 1, and keeps all descriptions when some are selected.
        if set(labels) <= set(range(1, len(described) + 1)):
            return tuple(band_name(described[label - 1]) for label in labels)
    return tuple(map(band_name, described)) if len(described) == count else ()
