"""How far off is the count of a model that had few labels? Repeat the command to resume.

Each run gets random whole images of a set's training split, the last cut to a corner so that the
number of objects is exact, and no other labels. It trains with the default settings, and is scored
on the whole test split, at its own thresholds and at those that are best there.

    python benchmarks/few_labels.py runs/few
"""

import argparse
import math
import shutil
import warnings
from functools import cache
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import rasterio
import shapely
from rasterio.windows import Window

import speckdet
from speckdet.data.coco_copy import coco_rows
from speckdet.data.dataset import Dataset, Sample
from speckdet.data.opening import open_dataset
from speckdet.evaluation.counting import count_scores
from speckdet.evaluation.evaluate import run_and_score, thresholds_for
from speckdet.evaluation.thresholds import best_thresholds
from speckdet.files import read_json, write_json

Result = dict[str, dict[str, float]]
open_once = cache(open_dataset)


def write_corner(sample: Sample, objects: int, path: Path) -> Sample:
    """The top left square of the image that holds so many objects, with its labels."""
    reach = np.sort(sample.truth.objects.centres.max(axis=1))
    side = math.ceil((reach[objects - 1] + reach[objects]) / 2)
    with warnings.catch_warnings(action="ignore"), rasterio.open(sample.path) as image:
        pixels = image.read(window=Window(0, 0, side, side))
        bands, height, width = pixels.shape
        with rasterio.open(
            path, "w", "GTiff", width, height, bands, image.crs, image.transform, pixels.dtype
        ) as corner:
            corner.colorinterp = image.colorinterp
            corner.descriptions = image.descriptions
            corner.write(pixels)
    return sample.within(shapely.box(0, 0, width, height))


def write_subset(dataset: Dataset, objects: int, seed: int, folder: Path) -> None:
    """As a COCO set with no validation split."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    samples = dataset.split("train")
    images = []
    annotations: list[dict[str, object]] = []
    for number in np.random.default_rng(seed).permutation(len(samples)).tolist():
        sample = samples[number]
        path = folder / "images" / sample.path.name
        if len(sample.truth.objects) > objects:
            path = path.with_suffix(".tif")
            sample = write_corner(sample, objects, path)
        else:
            shutil.copyfile(sample.path, path)
        images.append({"id": number, "file_name": path.name})
        for row in coco_rows(sample.truth, len(dataset.classes)):
            annotations.append({"id": len(annotations) + 1, "image_id": number, **row})
        objects -= len(sample.truth.objects)
        if objects <= 0:
            break
    categories = [{"id": number, "name": name} for number, name in enumerate(dataset.classes)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    write_json(folder / "train.json", document)


def result_of(name: str, objects: int, seed: int, steps: int, folder: Path) -> Result:
    """The scores for counting at the model's thresholds, and at the best ones."""
    path = folder / "result.json"
    if path.exists():
        return read_json(path)
    dataset = open_once(name)
    if not (folder / "data/train.json").exists():
        write_subset(dataset, objects, seed, folder / "data")
    overrides = [f"train.max_iter={steps}", f"train.seed={seed}"]
    run = speckdet.train(folder / "data", folder / "run", overrides=overrides, resume=True)
    detector = speckdet.Detector.load(run.model)
    test = run_and_score(detector, dataset.split("test"), dataset.classes)
    thresholds = {
        "model": thresholds_for(detector, dataset.classes),
        "best": best_thresholds(test).tolist(),
    }
    result = {
        kind: count_scores(test.truth, test.found, scores, test.match_distance)
        for kind, scores in thresholds.items()
    }
    write_json(path, result | {"thresholds": thresholds})
    return result


def table_row(name: str, objects: int, results: list[Result]) -> str:
    """Each cell has one figure for each seed."""
    cells = [
        ", ".join(form.format(result[kind][figure]) for result in results)
        for figure, form in (("count_error", "{:+.0f} %"), ("F1", "{:.0f}"))
        for kind in ("model", "best")
    ]
    return f"| `{name}` | {objects} | {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--sets", nargs="+", default=["airport-tiny", "hit-uav-tiny", "urban-trees"]
    )
    parser.add_argument("--objects", nargs="+", type=int, default=[15, 50, 150])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=1200)
    args = parser.parse_args()
    print("| Set | Objects | Error of the count | At the best thresholds | F1 | At the best |")
    errors: dict[int, list[float]] = {objects: [] for objects in args.objects}
    for objects, name in product(args.objects, args.sets):
        results = [
            result_of(name, objects, seed, args.steps, args.output / f"{name}-{objects}-{seed}")
            for seed in range(args.seeds)
        ]
        errors[objects] += [abs(result["model"]["count_error"]) for result in results]
        print(table_row(name, objects, results), flush=True)
    for objects, sizes in errors.items():
        print(f"With {objects} objects, the median error is {median(sizes):.0f} %.")
