"""Large inputs, pieced together from generated scenes."""

from pathlib import Path

import cv2
import numpy as np
import rasterio

from speckdet.data.synthetic import CLASSES, generate_scene
from speckdet.structures.labels import Labels

_CELL = 200
_CELLS = 12


def pieced(side: int, count: int) -> list[tuple[np.ndarray, Labels]]:
    """Images with their objects. `side` is a multiple of 200 px."""
    cells = [generate_scene(seed, _CELL) for seed in range(_CELLS)]
    rng = np.random.default_rng(0)
    images = []
    for chosen in rng.integers(_CELLS, size=(count, side // _CELL, side // _CELL)):
        pixels = np.vstack([np.hstack([cells[k][0] for k in row]) for row in chosen])
        labels = [
            Labels(*cells[k][1:]).shift(_CELL * x, _CELL * y)
            for (y, x), k in np.ndenumerate(chosen)
        ]
        images.append((pixels, Labels.join(labels)))
    return images


def write_set(folder: Path, count: int, side: int, as_geotiff: bool = False) -> Path:
    """In the YOLO layout, all for training: PNG files, or tiled and compressed GeoTIFFs."""
    folder.mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(CLASSES))
    for number, (pixels, labels) in enumerate(pieced(side, count)):
        if as_geotiff:
            write_geotiff(folder / f"{number}.tif", pixels, compress="deflate")
        else:
            cv2.imwrite(str(folder / f"{number}.png"), pixels[..., ::-1])
        columns = labels.classes, labels.centres / side, labels.sides / side
        np.savetxt(folder / f"{number}.txt", np.column_stack(columns), "%g")
    return folder


def write_geotiff(path: Path, pixels: np.ndarray, **options: str) -> Path:
    profile = {"width": pixels.shape[1], "height": len(pixels), "count": 3, "dtype": "uint8"}
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(1, 0, 400_000, 0, -1, 5_000_000)}
    with rasterio.open(path, "w", tiled=True, **profile, **place, **options) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path
