"""A GeoPackage of polygons in the scenes' CRS, or in longitude and latitude if they differ."""

from pathlib import Path

import numpy as np
import shapely

from speckdet.imagery.footprints import LONLAT, points_to_ground
from speckdet.prediction.result import Result
from speckdet.prediction.rings import pixel_rings
from speckdet.structures.detections import Detections


def write(path: Path, result: Result) -> None:
    import pyogrio.raw  # It loads a second copy of GDAL, which other formats needn't wait for.
    from pyogrio.errors import DataLayerError, DataSourceError

    systems = {part.scene.ground.crs for part in result.parts if part.scene.ground}
    crs = systems.pop() if len(systems) == 1 else LONLAT
    rings = np.concatenate(
        [points_to_ground(pixel_rings(found), scene, crs) for scene, found, _ in result.parts]
    )
    found, lengths = (
        Detections.join([part.found for part in result.parts]),
        [len(part.found) for part in result.parts],
    )
    columns = {
        "class": np.array(result.classes, object)[found.classes],
        "score": found.scores,
        **dict(zip(["x0", "y0", "x1", "y1"], found.boxes.T)),
        **{
            key: np.array([p.about[key] for p in result.parts], object).repeat(lengths)
            for key in result.parts[0].about
        },
    }
    try:
        pyogrio.raw.write(
            str(path),
            shapely.to_wkb(shapely.polygons(rings)),
            list(columns.values()),
            list(columns),
            layer="detections",
            driver="GPKG",
            geometry_type="Polygon",
            crs=crs.to_wkt(),
        )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error)) from error
