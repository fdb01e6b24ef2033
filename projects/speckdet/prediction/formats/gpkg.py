"""A GeoPackage in the scenes' CRS, or in longitude and latitude if they differ."""

from pathlib import Path

import numpy as np
import shapely
from rasterio.crs import CRS

from speckdet.imagery.geo.footprints import LONLAT, points_to_ground
from speckdet.prediction.provenance import Provenance
from speckdet.prediction.result import Columns, Result, spread
from speckdet.prediction.rings import pixel_rings


def write(path: Path, result: Result) -> None:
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
    if rings.shape[1] == 1:
        shapes, kind = shapely.points(rings[:, 0]), "Point"
    else:
        shapes, kind = shapely.polygons(rings), "Polygon"
    write_layer(path, "detections", shapes, kind, crs, columns, result.provenance)


def write_layer(
    path: Path,
    name: str,
    shapes: np.ndarray,
    kind: str,
    crs: CRS,
    columns: Columns,
    provenance: Provenance,
    append: bool = False,
) -> None:
    import pyogrio.raw  # It loads a second copy of GDAL, which other formats needn't wait for.
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        pyogrio.raw.write(
            str(path),
            shapely.to_wkb(shapes),
            list(columns.values()),
            list(columns),
            layer=name,
            driver="GPKG",
            geometry_type=kind,
            crs=crs.to_wkt(),
            layer_metadata=provenance.tags,
            append=append,
        )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error)) from error
