"""Where an image's pixels lie on the ground. Points are (..., 2) arrays of x and y."""

import math
from dataclasses import dataclass

import numpy as np
import rasterio.warp
from rasterio import Affine
from rasterio.crs import CRS


@dataclass(frozen=True)
class Georeference:
    crs: CRS
    transform: Affine

    def to_map(self, points: np.ndarray) -> np.ndarray:
        """From pixels, with their edges at whole numbers, to the CRS."""
        return _transformed(points, self.transform)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return _transformed(points, ~self.transform)

    def to_lonlat(self, points: np.ndarray) -> np.ndarray:
        """From pixels to WGS 84. Raises ValueError if they are no place on Earth."""
        lonlat = reproject(self.to_map(points), self.crs, "EPSG:4326")
        if not np.isfinite(lonlat).all() or (abs(lonlat[..., 1]) > 90).any():
            raise ValueError("they fall off the Earth")
        return lonlat

    def resolution_at(self, x: float, y: float) -> float | None:
        """Metres on the ground per pixel, which is not Web Mercator's unit."""
        try:
            lon, lat = self.to_lonlat(np.array([(x, y), (x + 1, y), (x, y + 1)])).T
        except ValueError:
            return None
        earth = np.transpose(rasterio.warp.transform(4326, 4978, lon, lat, [0, 0, 0]))
        area = np.linalg.norm(np.cross(earth[1] - earth[0], earth[2] - earth[0]))
        return math.sqrt(area) if 0 < area < math.inf else None


def reproject(points: np.ndarray, source: CRS | str, target: CRS | str) -> np.ndarray:
    """Raises ValueError if the points don't fit the CRS."""
    try:
        moved = rasterio.warp.transform(source, target, *points.reshape(-1, 2).T)
    except Exception as error:  # GDAL's errors have no public base class.
        raise ValueError(str(error)) from error
    return np.transpose(moved).reshape(points.shape)


def _transformed(points: np.ndarray, transform: Affine) -> np.ndarray:
    matrix = np.reshape(transform[:6], (2, 3))
    return points @ matrix[:, :2].T + matrix[:, 2]
