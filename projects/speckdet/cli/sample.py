import json
from argparse import Namespace
from pathlib import Path

import numpy as np
import shapely
from rasterio import Affine
from rasterio.crs import CRS

from speckdet.cli.display import print_json
from speckdet.data.airfield import DISTRICTS, RESOLUTION, draw_airfield
from speckdet.imagery.geo.georeference import Grid
from speckdet.imagery.io.arrays import ArrayScene
from speckdet.imagery.io.writing import write_geotiff
from speckdet.own_files import OwnFiles

#: In the open Atlantic, so that nobody takes it for a real place.
_PLACE = Grid(CRS.from_epsg(32626), Affine(RESOLUTION, 0, 500_000, 0, -RESOLUTION, 3_000_000))
_SCENE, _DISTRICTS = "airfield.tif", "districts.geojson"


def run(args: Namespace) -> None:
    airfield = draw_airfield()
    scene = ArrayScene(airfield.pixels, band_names=("red", "green", "blue"))
    scene.ground = _PLACE
    writers = {_SCENE: lambda path: write_geotiff(path, scene), _DISTRICTS: _write_districts}
    OwnFiles(args.output, are_labels=True).write(writers)

    counts = {"airplane": len(airfield.airplanes), "tank": len(airfield.tanks)}
    if args.json:
        paths = {"scene": str(args.output / _SCENE), "districts": str(args.output / _DISTRICTS)}
        return print_json(paths | {"counts": counts})
    print(
        f"{args.output / _SCENE} is a drawing of {counts['airplane']} airplanes and "
        f"{counts['tank']} round tanks. Results on it say nothing of real imagery.\n"
        f"{args.output / _DISTRICTS} divides it into {' and '.join(DISTRICTS)}."
    )


def _write_districts(path: Path) -> None:
    features = []
    for name, bounds in DISTRICTS.items():
        ring = _PLACE.to_lonlat(np.array(shapely.box(*bounds, ccw=False).exterior.coords))
        geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
        features.append({"type": "Feature", "properties": {"name": name}, "geometry": geometry})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
