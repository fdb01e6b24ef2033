"""What the search for a plain image's scale gains, loses and costs.

It needs `urban-trees` and `airport` under DETECTRON2_DATASETS. The search's settings were chosen on
other images: the trees' training split, and the airplanes' validation split.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import speckdet
from speckdet.data.dataset import Sample
from speckdet.data.opening import open_dataset
from speckdet.evaluation.counting import count_scores
from speckdet.evaluation.scoring import score
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.view import resized, view_of
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels

DATA = Path(os.environ.get("DETECTRON2_DATASETS", "datasets"))
#: The fixed zooms to beat, as the size that they give against the set's own.
SIZES_TRIED = (0.75, 1, 1.25, 1.5)


def samples_of(name: str, *splits: str) -> list[Sample]:
    dataset = open_dataset(DATA / name)
    return [sample for split in splits for sample in dataset.split(split)]


def colours(path: Path, size: float = 1) -> np.ndarray:
    with open_scene(path) as scene:
        pixels = np.ascontiguousarray(scene.read().pixels[..., :3])
    return resized(pixels, round(scene.width * size), round(scene.height * size), cv2.INTER_CUBIC)


def detect(runner: Runner, image: Path | np.ndarray, options: Options) -> tuple[Detections, float]:
    """Also the zoom that was used."""
    view = view_of(open_scene(image), runner.info.input_spec, options)
    (view,) = runner.at_best_scale([view], options)
    return next(runner.stream([view], options)), view.zoom[0]


def trees(folder: Path) -> None:
    runner = Runner.load("urban-trees", "cpu")
    truths = {sample.path.name: sample.truth for sample in samples_of("urban-trees", "val", "test")}
    paths = [path for split in ("val", "test") for path in DATA.glob(f"urban-trees/{split}/*.tif")]
    losses = []
    resized_tiles = 0
    for path in paths:
        truth = truths.get(path.name, Labels().as_kind("point"))  # An empty tile has no label file.
        Image.fromarray(colours(path)).save(folder / "tile.png", compress_level=1)
        searched, zoom = detect(runner, folder / "tile.png", Options(find_scale=True))
        plain, _ = detect(runner, folder / "tile.png", Options())
        before, after = (
            count_scores([truth], [found], runner.thresholds())["F1"] or 0
            for found in (plain, searched)
        )
        losses.append(before - after)
        resized_tiles += zoom != 1
    print(f"{len(paths)} tiles, {resized_tiles} resized; most F1 lost: {max(losses):.1f}")


def finer_trees(folder: Path) -> None:
    """Every fifth held-out tile, enlarged as if it had pixels of 30 and 15 cm."""
    runner = Runner.load("urban-trees", "cpu")
    samples = samples_of("urban-trees", "val", "test")[::5]
    for size in (2, 4):
        truth = [sample.truth.scale(size, size) for sample in samples]
        images = [colours(sample.path, size) for sample in samples]
        rivals = {
            "own size": Options(),
            "search": Options(find_scale=True),
            "stated": Options(zoom=1 / size),
        }
        for name, options in rivals.items():
            found = [detect(runner, image, options)[0] for image in images]
            wrong = sum(abs(len(points) - len(labels)) for points, labels in zip(found, truth))
            error = wrong / sum(map(len, truth))
            print(f"{len(images)} tiles at {size} times the size, {name}: count off by {error:.0%}")


def airport(folder: Path) -> None:
    runner = Runner.load("airplanes", "cpu")
    samples = samples_of("airport", "test")
    for size in (0.5, 1, 3):
        truth = [sample.truth.scale(size, size) for sample in samples]
        rivals = {"search": Options(threshold=0, find_scale=True)}
        for tried in sorted({*SIZES_TRIED, min(size, 1)}):
            rivals[f"zoom {tried / size:.2g}"] = Options(threshold=0, zoom=tried / size)
        found: dict[str, list[Detections]] = {name: [] for name in rivals}
        for sample in samples:
            pixels = colours(sample.path, size)
            for name, options in rivals.items():
                found[name].append(detect(runner, pixels, options)[0])
        scores = {name: score(truth, found[name], runner.classes).metrics for name in rivals}
        row = ", ".join(f"{name} {metrics['AP50']:.1f}" for name, metrics in scores.items())
        print(f"AP50 at {size} times the size: {row}", flush=True)


def cost(folder: Path) -> None:
    detector = speckdet.Detector.load("airplanes", "cpu")
    paths = [sample.path for sample in samples_of("airport", "test")]
    for name, zoom in (("warming up", 1), ("--zoom 1", 1), ("search", None)):
        started = time.process_time()
        speckdet.predict(detector, paths, folder / name, zoom=zoom)
        print(f"{name}: {1000 * (time.process_time() - started) / len(paths):.0f} ms an image")


if __name__ == "__main__":
    parts = {"trees": trees, "finer_trees": finer_trees, "airport": airport, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
