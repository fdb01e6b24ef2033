"""Many inputs as one count: how the time grows, and how near tiles come to the whole scene."""

import argparse
import tempfile
import time
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import rasterio

from speckdet import Detections, Detector, predict
from speckdet.data.opening import open_dataset
from speckdet.imagery.geo.coverage import read_coverage
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.view import view_of
from speckdet.inference.options import Options
from speckdet.prediction.survey import counted_inputs

SIDE = 48
STEP = 36
METRES = 1.2


def write_tile(path: Path, pixels: np.ndarray, x: int, y: int) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, _ = pixels.shape
    place = rasterio.Affine(METRES, 0, 400_000 + METRES * x, 0, -METRES, 5_000_000 - METRES * y)
    with rasterio.open(path, "w", "GTiff", width, height, 3, "EPSG:32633", place, "uint8") as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def merging_seconds(detector: Detector, paths: list[Path]) -> tuple[float, int, int]:
    """Processor time from each input's own objects to the merged ones; those, and the visits."""
    views = [view_of(open_scene(path), detector.info.input_spec, Options()) for path in paths]
    inputs = [read_coverage(view) for view in views]
    corners = np.array(list(product(range(2, SIDE, 12), repeat=2)))
    found = Detections(np.hstack([corners, corners + 8]), [0.9] * len(corners), [0] * len(corners))
    started = time.process_time()
    counted = counted_inputs(
        list(map(str, paths)), inputs, [found] * len(paths), detector.info, [0.5]
    )
    seconds = time.process_time() - started
    return seconds, sum(len(each.found) for each in counted), len({each.visit for each in counted})


def growth(detector: Detector, folder: Path) -> None:
    """Tiny inputs: overlapping tiles in ten rows."""
    rng = np.random.default_rng(0)
    ground = rng.integers(1, 255, (10 * STEP + SIDE, 100 * STEP + SIDE, 3), np.uint8)
    paths = []
    for number, (x, y) in enumerate(product(range(0, 100 * STEP, STEP), range(0, 10 * STEP, STEP))):
        pixels = ground[y : y + SIDE, x : x + SIDE]
        paths.append(write_tile(folder / f"{number}.tif", pixels, x, y))
    merging_seconds(detector, paths[:4])
    times: dict[int, list[float]] = {100: [], 1000: []}
    for count in (100, 100, 1000, 100, 100):  # Around it, so that a drifting machine cancels out.
        seconds, objects, visits = merging_seconds(detector, paths[:count])
        times[count].append(seconds)
        found = f"{objects:,} objects in {visits:,} visit(s)"
        print(f"{count:,} inputs: {seconds:.1f} s, {found}", flush=True)
    print(f"ratio: {np.mean(times[1000]) / np.mean(times[100]):.1f}")


def tiles(detector: Detector, folder: Path, trials: int) -> None:
    """Four of `airport`'s test images as one, cut into nine with overlaps of 2 to 120 px."""
    images = [sample.scene.read().pixels for sample in open_dataset("airport").split("test")]
    images = [image for image in images if image.shape == (600, 600, 3)]
    side = 1200
    rng = np.random.default_rng(0)
    counts = []
    for trial in range(trials):
        a, b, c, d = (images[row] for row in rng.choice(len(images), 4, replace=False))
        pixels = np.vstack([np.hstack([a, b]), np.hstack([c, d])])
        whole = len(detector(write_tile(folder / "whole.tif", pixels, 0, 0)))
        # How far the model itself is off when the scene merely starts a few pixels later.
        x, y = rng.integers(1, 8, 2)
        shifted = len(detector(write_tile(folder / "shifted.tif", pixels[y:, x:], x, y)))
        cuts = np.sort([rng.choice(range(100, side - 99, 100), 2, False) for _ in "xy"])
        xs, ys = ([0, *(axis + rng.integers(-40, 40, 2)), side] for axis in cuts)
        for (x0, x1), (y0, y1) in product(pairwise(xs), pairwise(ys)):
            margins = rng.integers(1, 60, 4) * [-1, -1, 1, 1]
            x0, y0, x1, y1 = np.add([x0, y0, x1, y1], margins).clip(0, side).tolist()
            year, month, day = rng.integers([2000, 1, 1], [2030, 13, 29])
            name = str(rng.choice(["sheet_{}", "{}-{}-{}", "{}/{}/{}"])).format(year, month, day)
            write_tile(folder / f"{trial}/{name}_{x0}x{y0}.tif", pixels[y0:y1, x0:x1], x0, y0)
        result = predict(detector, folder / str(trial), folder / f"out{trial}", preview=False)
        assert result.counts is not None, "the tiles were taken for visits"
        counts.append([whole, shifted, sum(result.counts.values())])
    wholes, *others = np.transpose(counts)
    print(f"{wholes.sum():,} objects in {trials} scenes")
    for name, found in zip(["shifted", "tiles"], others):
        errors = 100 * (found - wholes) / wholes.mean()
        spread = errors.std(ddof=1)
        mean = f"{errors.mean():+.2f} ± {spread / trials**0.5:.2f} %"
        print(f"{name}: {mean} on average, and a standard deviation of {spread:.1f} %")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["mosaic", "tiles"])
    parser.add_argument("--model", default="airplanes")
    parser.add_argument("--trials", type=int, default=30)
    arguments = parser.parse_args()
    model = Detector.load(arguments.model)
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.benchmark == "tiles":
            tiles(model, Path(scratch), arguments.trials)
        else:
            growth(model, Path(scratch))
