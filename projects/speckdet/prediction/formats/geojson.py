"""RFC 7946 polygons in longitude and latitude."""

import json
from pathlib import Path

from speckdet.prediction.result import Result
from speckdet.prediction.rings import geometry


def write(path: Path, result: Result) -> None:
    with path.open("w") as file:
        file.write(
            f'{{"type": "FeatureCollection", "counts": {json.dumps(result.counts)}, "features": ['
        )
        for number, (properties, ring) in enumerate(result.rows()):
            assert ring is not None
            feature = {"type": "Feature", "geometry": geometry(ring), "properties": properties}
            file.write(f"{',' * (number > 0)}\n{json.dumps(feature)}")
        file.write("\n]}\n")
