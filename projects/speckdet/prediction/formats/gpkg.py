"""A GeoPackage of polygons in the scene's CRS."""

from pathlib import Path

import numpy as np
import shapely

from speckdet.prediction.result import Result
from speckdet.prediction.rings import pixel_rings


def write(path: Path, result: Result) -> None:
    import pyogrio.raw  # It loads a second copy of GDAL, which other formats needn't wait for.
    from pyogrio.errors import DataLayerError, DataSourceError

    found, scene = result.found, result.scene
    assert scene.ground is not None
    try:
        pyogrio.raw.write(
            str(path),
            shapely.to_wkb(shapely.polygons(scene.ground.to_map(pixel_rings(found)))),
            [np.array(result.classes, object)[found.classes], found.scores, *found.boxes.T],
            ["class", "score", "x0", "y0", "x1", "y1"],
            layer="detections",
            driver="GPKG",
            geometry_type="Polygon",
            crs=scene.ground.crs.to_wkt(),
        )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error)) from error
