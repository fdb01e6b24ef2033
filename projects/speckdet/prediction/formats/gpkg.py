"""A GeoPackage in the scenes' CRS, or in longitude and latitude if they differ."""

from pathlib import Path

import numpy as np
import shapely

from speckdet.imagery.geo.footprints import LONLAT, points_to_ground
from speckdet.prediction.result import Result, spread
from speckdet.prediction.rings import pixel_rings


def write(path: Path, result: Result) -> None:
    import pyogrio.raw  # It loads a second copy of GDAL, which other formats needn't wait for.
    from pyogrio.errors import DataLayerError, DataSourceError

    systems = {part.scene.ground.crs for part in result.parts if part.scene.ground}
    crs = systems.pop() if len(systems) == 1 else LONLAT
    rings = np.concatenate(
        [
            points_to_ground(pixel_rings(found, scene.aspect), scene, crs)
            for scene, found, _ in result.parts
        ]
    )
    tables = [spread(columns) for columns, _ in result.chunks()]
    columns = {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}
    are_points = rings.shape[1] == 1
    try:
        pyogrio.raw.write(
            str(path),
            shapely.to_wkb(shapely.points(rings[:, 0]) if are_points else shapely.polygons(rings)),
            list(columns.values()),
            list(columns),
            layer="detections",
            driver="GPKG",
            geometry_type="Point" if are_points else "Polygon",
            crs=crs.to_wkt(),
        )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error)) from error
