"""One image's detections in each output format. Every writer takes a path and a `Result`."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from speckdet.evaluation.coco_results import coco_results
from speckdet.imagery.raster import Raster
from speckdet.prediction.ground import geometry, lonlat_rings, scene_rings
from speckdet.structures.detections import Detections

_CHUNK = 10_000


class Result(NamedTuple):
    scene: Raster
    classes: list[str]
    found: Detections

    @property
    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.found.classes, minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist()))

    def rows(self) -> Iterator[tuple[dict[str, Any], list | None]]:
        """Each detection's properties, and its ring in longitude and latitude if it has one."""
        for start in range(0, len(self.found), _CHUNK):
            part = self.found[start : start + _CHUNK]
            rings = [None] * len(part)
            if self.scene.georeferenced:
                # A ten-billionth of a degree is a hundredth of a millimetre.
                rings = lonlat_rings(part.boxes, self.scene).round(10).tolist()
            for k, score, box, ring in zip(
                part.classes, part.scores.tolist(), part.boxes.tolist(), rings
            ):
                yield {"class": self.classes[k], "score": score, "box": box}, ring


def write_geojson(path: Path, result: Result) -> None:
    with path.open("w") as file:
        file.write(
            f'{{"type": "FeatureCollection", "counts": {json.dumps(result.counts)}, "features": ['
        )
        for number, (properties, ring) in enumerate(result.rows()):
            assert ring is not None
            feature = {"type": "Feature", "geometry": geometry(ring), "properties": properties}
            file.write(f"{',' * (number > 0)}\n{json.dumps(feature)}")
        file.write("\n]}\n")


def write_pixel_json(path: Path, result: Result) -> None:
    scene, detections = result.scene, [properties for properties, _ in result.rows()]
    image = {"image": Path(scene.name).name, "width": scene.width, "height": scene.height}
    path.write_text(json.dumps({**image, "counts": result.counts, "detections": detections}) + "\n")


def write_coco(path: Path, result: Result) -> None:
    ids = range(1, len(result.classes) + 1)
    path.write_text(
        json.dumps(coco_results(result.found, Path(result.scene.name).stem, ids)) + "\n"
    )


def write_csv(path: Path, result: Result) -> None:
    # The byte-order mark is what makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        place = ["longitude", "latitude"] * result.scene.georeferenced
        table.writerow(["class", "score", "x0", "y0", "x1", "y1", *place])
        for row, ring in result.rows():
            centre = []
            if ring is not None:
                lon, lat = ((a + b) / 2 for a, b in zip(ring[0], ring[2]))
                centre = [round((lon + 180) % 360 - 180, 10), round(lat, 10)]
            # An apostrophe keeps a spreadsheet from running a name as a formula.
            quote = "'" * row["class"].startswith(("=", "+", "-", "@", "\t", "\r"))
            table.writerow([quote + row["class"], row["score"], *row["box"], *centre])


def write_geopackage(path: Path, result: Result) -> None:
    import pyogrio.raw  # It loads a second copy of GDAL, which other formats needn't wait for.
    from pyogrio.errors import DataLayerError, DataSourceError

    found, scene = result.found, result.scene
    assert scene.crs is not None
    try:
        pyogrio.raw.write(
            str(path),
            shapely.to_wkb(shapely.polygons(scene_rings(found.boxes, scene))),
            [np.array(result.classes, object)[found.classes], found.scores, *found.boxes.T],
            ["class", "score", "x0", "y0", "x1", "y1"],
            layer="detections",
            driver="GPKG",
            geometry_type="Polygon",
            crs=scene.crs.to_wkt(),
        )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error)) from error


WRITERS = {
    "geojson": write_geojson,
    "json": write_pixel_json,
    "gpkg": write_geopackage,
    "csv": write_csv,
    "coco": write_coco,
}
NEED_A_MAP = {"geojson", "gpkg"}
