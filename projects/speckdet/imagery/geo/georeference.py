"""Where an image's pixels lie on the ground. Points are (..., 2) arrays of x and y."""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.warp
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.transform import GCPTransformer, RPCTransformer

from speckdet.files import read_bytes
from speckdet.imagery.io.side_files import prj_files, read_world_file, world_files

#: From so many control points on, a spline through all of them fits better than a polynomial.
_SPLINE_POINTS = range(10, 1000)


GRID_FILE_FAULT = (
    "its CRS names a grid file by a path or a URL, which is not read. Give it a standard CRS"
)


class Georeference(ABC):
    crs: CRS
    #: What had to be assumed.
    note: str = ""

    @abstractmethod
    def to_map(self, points: np.ndarray) -> np.ndarray:
        """From pixels, with their edges at whole numbers, to the CRS."""

    @abstractmethod
    def to_pixels(self, points: np.ndarray) -> np.ndarray: ...

    def to_lonlat(self, points: np.ndarray) -> np.ndarray:
        """From pixels to WGS 84. Raises ValueError if they are no place on Earth."""
        lonlat = reproject(self.to_map(points), self.crs, "EPSG:4326")
        if not np.isfinite(lonlat).all() or (abs(lonlat[..., 1]) > 90).any():
            raise ValueError("they fall off the Earth")
        return lonlat

    def resolution_at(self, x: float, y: float) -> tuple[float, float] | None:
        """Metres on the ground per pixel, across and down. That is not Web Mercator's unit."""
        try:
            lon, lat = self.to_lonlat(np.array([(x, y), (x + 1, y), (x, y + 1)])).T
        except ValueError:
            return None
        earth = np.transpose(rasterio.warp.transform(4326, 4978, lon, lat, [0, 0, 0]))
        across, down = np.linalg.norm(earth[1:] - earth[0], axis=1).tolist()
        return (across, down) if 0 < across * down < math.inf else None


@dataclass(frozen=True)
class Grid(Georeference):
    crs: CRS
    transform: Affine

    def to_map(self, points: np.ndarray) -> np.ndarray:
        return _transformed(points, self.transform)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return _transformed(points, ~self.transform)


@dataclass(frozen=True)
class Warp(Georeference):
    """By ground control points or rational polynomials."""

    crs: CRS
    transformer: partial[Any]  # It makes one. GDAL's own can't be handed to another process.
    note: str = ""

    def to_map(self, points: np.ndarray) -> np.ndarray:
        if not points.size:
            return points
        columns, rows = points.reshape(-1, 2).T
        with self.transformer() as transformer:
            return np.transpose(transformer.xy(rows, columns, offset="ul")).reshape(points.shape)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        if not points.size:
            return points
        with self.transformer() as transformer:
            rows, columns = transformer.rowcol(*points.reshape(-1, 2).T, op=np.positive)
        return np.column_stack([columns, rows]).reshape(points.shape)


def georeference(file: rasterio.DatasetReader, path: Path | None) -> Georeference | None:
    """None for a plain picture. Raises ValueError, with the cause, for a map that is broken."""
    transform = _transform(file, path)
    points, points_crs = file.gcps
    crs = file.crs or points_crs
    if not crs and (points or not transform.is_identity):
        crs = _crs_beside(path)
    if crs and names_a_grid_file(crs):
        raise ValueError(GRID_FILE_FAULT)
    on_earth = crs and (crs.is_projected or crs.is_geographic)
    if on_earth and not (transform.is_identity or transform.is_degenerate):
        return Grid(crs, transform)
    if on_earth and len(points) >= 3:
        return _by_control_points(points, crs)
    if file.rpcs:
        height = file.rpcs.height_off
        note = (
            f"placed by its RPCs, taking the ground to be at their mean height, {height:g} m. "
            "Where it is not, positions are shifted; orthorectify the scene to avoid that"
        )
        make = partial(RPCTransformer, file.rpcs, rpc_height=height, rpc_pixel_error_threshold=1e-3)
        return Warp(CRS.from_epsg(4326), make, note)
    if crs and not on_earth:
        raise ValueError("its CRS is a local one, which is tied to no place on Earth")
    if crs:
        raise ValueError("it has a CRS, but neither a transform nor three ground control points")
    if points or not transform.is_identity:
        raise ValueError("it has coordinates, but no CRS. Put a .prj file of its name beside it")
    return None


def _transform(file: rasterio.DatasetReader, path: Path | None) -> Affine:
    """The file's own, or else its world file's."""
    for world in world_files(path) if path else ():
        if world.is_file():
            is_used = world.name in {Path(name).name for name in file.files}
            is_needed = file.transform.is_identity and not (file.gcps[0] or file.rpcs)
            return read_world_file(world) if is_used or is_needed else file.transform
    return file.transform


def names_a_grid_file(crs: CRS) -> bool:
    """By a path or a URL, which PROJ would read or fetch."""
    return bool(
        re.search(r'(_GRIDS"|PARAMETERFILE\["[^"]*"|grids=|file=)[^\]]*[/\\]', crs.to_wkt())
    )


def _crs_beside(path: Path | None) -> CRS | None:
    """GDAL reads a world file, but not the .prj that goes with it."""
    for prj in prj_files(path) if path else ():
        if prj.is_file():
            try:
                return CRS.from_wkt(read_bytes(prj).decode("utf-8-sig", "replace").strip())
            except CRSError:
                raise ValueError(f"{prj.name} holds no CRS as WKT. Export it again") from None
    return None


def _by_control_points(points: list[GroundControlPoint], crs: CRS) -> Warp:
    if crs.is_geographic:  # A scene across 180° has longitudes at both ends of the range.
        first = points[0].x
        points = [
            GroundControlPoint(p.row, p.col, first + (p.x - first + 180) % 360 - 180, p.y)
            for p in points
        ]
    for pairs in ([(p.col, p.row) for p in points], [(p.x, p.y) for p in points]):
        if np.linalg.matrix_rank(np.subtract(pairs, pairs[0])) < 2:
            raise ValueError("its ground control points all lie on one line. Add one beside it")
    distinct = len({(p.row, p.col) for p in points}) == len(points)
    return Warp(
        crs, partial(GCPTransformer, points, tps=distinct and len(points) in _SPLINE_POINTS)
    )


def reproject(points: np.ndarray, source: CRS | str, target: CRS | str) -> np.ndarray:
    """Raises ValueError if the points don't fit the CRS."""
    if source == target or not points.size:
        return points
    try:
        moved = rasterio.warp.transform(source, target, *points.reshape(-1, 2).T)
    except Exception as error:  # GDAL's errors have no public base class.
        raise ValueError(str(error)) from error
    return np.transpose(moved).reshape(points.shape)


def _transformed(points: np.ndarray, transform: Affine) -> np.ndarray:
    matrix = np.reshape(transform[:6], (2, 3))
    return points @ matrix[:, :2].T + matrix[:, 2]
