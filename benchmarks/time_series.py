"""`speckdet check` on 100 and on 1,000 dates of one site, in processor time.

The images are tiny, so that any step that goes through all pairs of dates shows.
"""

import datetime
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import rasterio
import shapely

import speckdet
from speckdet.files import write_bytes, write_json

SIDE = 64
BOAT = 4
CRS = "EPSG:32633"
EAST, NORTH = 500_000, 5_000_000


class Series(NamedTuple):
    labels: str  # "yolo", or "vector" in a file that has only its date in common with the scene
    has_splits: bool
    boats: int
    #: In metres, how far the footprints lie apart.
    drift: float = 0


SERIES = {
    "YOLO, with splits": Series("yolo", has_splits=True, boats=1),
    "YOLO, no splits": Series("yolo", has_splits=False, boats=1, drift=3),
    "GeoJSON by date, with splits": Series("vector", has_splits=True, boats=8, drift=3),
}


def write_series(folder: Path, series: Series, dates: int) -> None:
    """The same ground at each date, with boats in other places."""
    rng = np.random.default_rng(0)
    ground = cv2.GaussianBlur(rng.uniform(0, 200, (SIDE, SIDE)), (0, 0), 2)
    for number in range(dates):
        date = datetime.date(2015, 1, 1) + datetime.timedelta(days=3 * number)
        place = folder / ("val" if series.has_splits and number % 5 == 0 else "train")
        place.mkdir(exist_ok=True)
        corners = rng.integers(0, SIDE - BOAT, (series.boats, 2))
        pixels = (ground + rng.normal(0, 2, ground.shape)).astype(np.uint8)
        for x, y in corners:
            pixels[y : y + BOAT, x : x + BOAT] = 250
        east, north = np.add([EAST, NORTH], rng.uniform(0, series.drift, 2))
        grid = rasterio.Affine(1, 0, east, 0, -1, north)
        image = place / f"site_{date}.tif"
        with rasterio.open(image, "w", "GTiff", SIDE, SIDE, 1, CRS, grid, "uint8") as file:
            file.write(pixels, 1)
        if series.labels == "yolo":
            centres = (corners + BOAT / 2) / SIDE
            lines = [f"0 {x} {y} {BOAT / SIDE} {BOAT / SIDE}\n" for x, y in centres]
            write_bytes(image.with_suffix(".txt"), "".join(lines).encode())
        else:
            boxes = [
                shapely.box(east + x, north - y - BOAT, east + x + BOAT, north - y)
                for x, y in corners
            ]
            write_json(place / f"boats_{date}.geojson", feature_collection(boxes))


def feature_collection(shapes: list[shapely.Geometry]) -> dict:
    features = [
        {"type": "Feature", "properties": {"class": "boat"}, "geometry": shape.__geo_interface__}
        for shape in shapes
    ]
    crs = {"type": "name", "properties": {"name": CRS}}
    return {"type": "FeatureCollection", "crs": crs, "features": features}


def seconds_to_check(series: Series, dates: int, rounds: int) -> tuple[float, dict]:
    """On average, and what training would use."""
    with tempfile.TemporaryDirectory() as folder:
        write_series(Path(folder), series, dates)
        started = time.process_time()
        for _ in range(rounds):
            training = speckdet.check(folder)["training"]
        return (time.process_time() - started) / rounds, training


if __name__ == "__main__":
    for name, series in SERIES.items():
        seconds_to_check(series, 10, rounds=1)  # The libraries load.
        few, _ = seconds_to_check(series, 100, rounds=3)
        many, training = seconds_to_check(series, 1000, rounds=1)
        print(
            f"{name}: {few:.2f} s and {many:.2f} s, {many / few:.1f} times as long; "
            f"{training['left_out']} of the 1,000 left out",
            flush=True,
        )
