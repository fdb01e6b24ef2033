"""A large GeoTIFF with known objects, pieced together from `airport-tiny`'s test images."""

from itertools import cycle, islice
from pathlib import Path

import numpy as np
import rasterio

from speckdet.data.opening import open_dataset
from speckdet.evaluation.scoring import score
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels
from speckdet.structures.shapes import Shapes

CELL = 300


def write_mosaic(path: Path, side: int, sparse: bool = False, split: str = "test") -> Labels:
    """Tiled and uncompressed, in UTM. A sparse one is 95 % farmland, from `wind-turbines`."""
    samples = open_dataset("airport-tiny").split(split)
    images = [sample.scene.read().pixels for sample in samples]
    labels = [sample.labels for sample in samples]
    if sparse:
        fields = [s.scene.read().pixels for s in open_dataset("wind-turbines").split("test")]
        images += islice(cycle(fields), 19 * len(samples))
        labels += [Labels()] * 19 * len(samples)
    rng, parts = np.random.default_rng(0), []
    profile = {"width": side, "height": side, "count": 3, "dtype": "uint8", "tiled": True}
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(1, 0, 400_000, 0, -1, 5_000_000)}
    with rasterio.Env(GDAL_CACHEMAX=2**28), rasterio.open(path, "w", **profile, **place) as file:
        for y in range(0, side, CELL):
            chosen = rng.integers(len(images), size=-(-side // CELL))
            strip = np.hstack([images[index] for index in chosen])[: side - y, :side]
            file.write(strip.transpose(2, 0, 1), window=((y, y + len(strip)), (0, side)))
            parts += [labels[i].shift(CELL * x, y) for x, i in enumerate(chosen)]
    whole = Labels.join(parts)
    shown = whole.clip(side, side)
    return shown.with_fields(stated_areas=shown.areas)[shown.areas > whole.areas / 2]


def score_mosaic(truth: Labels, found: Detections) -> dict[str, float]:
    """Cell by cell, since the protocol counts only 1,500 detections in one image."""

    def cells(shapes: Shapes) -> np.ndarray:
        return (shapes.centres // CELL) @ [1, 1000]

    objects, detections = cells(truth), cells(found)
    every = np.union1d(objects, detections)
    metrics = score(
        [truth[objects == c] for c in every], [found[detections == c] for c in every], ["airplane"]
    ).metrics
    return {key: metrics[key] for key in ("AP", "AP50") if key in metrics}
