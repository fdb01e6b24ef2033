"""Copying a scene."""

from pathlib import Path

import rasterio

from speckdet.imagery.geo.georeference import Grid
from speckdet.imagery.scene import Encoding, Scene


def side_files(path: Path) -> list[Path]:
    """Those that place an image on the ground, or hold its header or its mask."""
    world = f".{path.suffix[1]}{path.suffix[-1]}w"
    own = (
        world,
        f"{path.suffix}w",
        ".wld",
        ".prj",
        ".hdr",
        ".ige",
        ".rpb",
        f"{path.suffix}.aux.xml",
        f"{path.suffix}.msk",
    )
    return [side for suffix in own if (side := path.with_name(path.stem + suffix)).is_file()]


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
