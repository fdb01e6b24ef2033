"""Copying a scene."""

from pathlib import Path

import rasterio

from speckdet.imagery.geo.georeference import Grid
from speckdet.imagery.io.side_files import possible_side_files
from speckdet.imagery.scene import Encoding, Scene


def side_files(path: Path) -> list[Path]:
    """Those that have to go along with a copy of the image."""
    return [side for side in possible_side_files(path) if side.is_file()]


def write_geotiff(path: Path, scene: Scene) -> None:
    """With all that it states of its bands."""
    grid = scene.ground if isinstance(scene.ground, Grid) else None
    place = {"crs": grid.crs, "transform": grid.transform} if grid else {}
    bands = [scene.band(number) for number in scene.bands]
    shape = scene.width, scene.height, len(bands)
    with (
        scene,
        rasterio.open(
            path,
            "w",
            "GTiff",
            *shape,
            dtype=scene.dtype,
            nodata=scene.nodata,
            tiled=True,
            bigtiff="IF_SAFER",
            **place,
        ) as file,
    ):
        file.descriptions = [band.name or "" for band in bands]
        file.scales, file.offsets = zip(
            *(scene.encoding(number) or Encoding() for number in scene.bands)
        )
        file.units = [scene.unit or ""] * len(bands)
        file.update_tags(SATELLITE=scene.sensor or "", ACQUISITION_DATE=scene.date or "")
        for window in scene.windows():
            pixels = scene.read_stored(window, scene.bands).pixels
            file.write(pixels.transpose(2, 0, 1), window=rasterio.windows.Window(*window))
