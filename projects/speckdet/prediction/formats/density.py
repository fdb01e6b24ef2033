"""A GeoTIFF of objects per hectare, for each visit. All have the same grid."""

import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio.features
import rasterio.transform
import shapely
from rasterio import Affine
from rasterio.crs import CRS

from speckdet.imagery.geo.footprints import metric_crs, points_to_ground, to_ground
from speckdet.own_files import Writer
from speckdet.prediction.survey import CountedInput, Survey

FILE = "density.tif"
#: A cell is at least so many pixels wide, and the grid at most so many cells.
_LEAST_PIXELS, _MOST_CELLS = 32, 2048
_NODATA = -1
_PACKING = {"compress": "deflate", "interleave": "band"}


class _Grid(NamedTuple):
    crs: CRS
    transform: Affine
    shape: tuple[int, int]


def writers(survey: Survey) -> dict[str, Writer]:
    maps = [each for each in survey.inputs if _is_mapped(each)]
    if not maps:
        return {}
    grid = _grid(maps)
    found: dict[str, Writer] = {}
    for number, (visit, inputs) in enumerate(survey.visits.items(), start=1):
        words = re.sub(r"\W+", "-", visit)[:40].strip("-")
        name = f"density-{number}-{words}.tif" if len(survey.visits) > 1 else FILE
        if inputs := list(filter(_is_mapped, inputs)):
            found[name] = partial(_write, inputs=inputs, grid=grid, survey=survey)
    return found


def _is_mapped(each: CountedInput) -> bool:
    return bool(each.view.scene.resolution and each.ground.area)


def _grid(inputs: Sequence[CountedInput]) -> _Grid:
    """Its cells are 1, 2 or 5 metres wide, times a power of ten."""
    scenes = [each.view.scene for each in inputs]
    crs = metric_crs(scenes)
    grounds = [to_ground(each.ground, each.view.scene, crs) for each in inputs]
    west, south, east, north = shapely.total_bounds(grounds)
    pixel = np.median([max(scene.resolution or ()) for scene in scenes])
    least = max(_LEAST_PIXELS * pixel, max(east - west, north - south) / _MOST_CELLS)
    power = 10.0 ** math.floor(math.log10(least))
    cell = next(step * power for step in (1, 2, 5, 10) if step * power >= least)
    shape = math.ceil((north - south) / cell), math.ceil((east - west) / cell)
    return _Grid(crs, Affine(cell, 0, west, 0, -cell, north), shape)


def _write(path: Path, inputs: Sequence[CountedInput], grid: _Grid, survey: Survey) -> None:
    centres = [points_to_ground(each.found.centres, each.view.scene, grid.crs) for each in inputs]
    classes = np.concatenate([each.found.classes for each in inputs])
    rows, columns = rasterio.transform.rowcol(grid.transform, *np.vstack(centres).T)
    cells = np.ravel_multi_index(np.array([rows, columns], int), grid.shape, mode="clip")
    grounds = [to_ground(each.ground, each.view.scene, grid.crs) for each in inputs]
    unseen = rasterio.features.geometry_mask(grounds, grid.shape, grid.transform, all_touched=True)
    unseen.flat[cells] = False

    def density(cells: np.ndarray) -> np.ndarray:
        counts = np.bincount(cells, minlength=unseen.size).reshape(grid.shape)
        return np.where(unseen, _NODATA, counts * 10_000 / grid.transform.a**2).astype(np.float32)

    names = list(survey.classes)
    selections = [cells[classes == number] for number in range(len(names))]
    if len(names) > 1:
        names.insert(0, "total")
        selections.insert(0, cells)
    height, width = grid.shape
    # In memory, since GDAL may pass over a full disk when it closes a file.
    with rasterio.MemoryFile() as memory:
        place = grid.crs, grid.transform
        with memory.open(
            "GTiff", width, height, len(names), *place, "float32", _NODATA, **_PACKING
        ) as file:
            for band, selection in enumerate(selections, start=1):
                file.write(density(selection), band)
            file.descriptions = names
            file.units = ["objects per hectare"] * len(names)
            file.update_tags(**survey.provenance.tags, visit=inputs[0].visit)
        path.write_bytes(memory.read())
