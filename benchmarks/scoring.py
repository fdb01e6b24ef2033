"""`speckdet score` on a generated set of AI-TOD's size, from files to figures."""

import tempfile
import time
from pathlib import Path

import numpy as np
from measure import in_new_process, process_megabytes, tiny_boxes

from speckdet.evaluation.coco_results import score_files
from speckdet.files import write_json
from speckdet.structures.shapes import Shapes

IMAGES = 14_000
OBJECTS = 350_000
DETECTIONS = 1_500_000


def write_case(folder: Path) -> None:
    """As in AI-TOD, a few images hold thousands of objects, and most are of one class."""
    rng = np.random.default_rng(0)
    weights = rng.lognormal(0, 1.5, IMAGES).clip(max=300)
    images = rng.choice(IMAGES, OBJECTS, p=weights / weights.sum())
    classes = np.where(rng.random(OBJECTS) < 0.87, 5, rng.integers(8, size=OBJECTS))
    boxes = Shapes(tiny_boxes(rng, OBJECTS)).xywh
    sources = rng.integers(OBJECTS, size=DETECTIONS)
    errors = rng.exponential(1.5, (DETECTIONS, 1)) * rng.normal(size=(DETECTIONS, 4))
    scores = (rng.uniform(0.5, 1, DETECTIONS) / (1 + abs(errors).mean(axis=1))).tolist()

    def rows(chosen: np.ndarray, bboxes: np.ndarray) -> list[dict]:
        columns = images[chosen].tolist(), classes[chosen].tolist(), abs(bboxes).round(2).tolist()
        return [{"image_id": i, "category_id": k, "bbox": box} for i, k, box in zip(*columns)]

    truth = {
        "images": [{"id": number} for number in range(IMAGES)],
        "categories": [{"id": number} for number in range(8)],
        "annotations": rows(np.arange(OBJECTS), boxes),
    }
    write_json(folder / "truth.json", truth)
    results = rows(sources, boxes[sources] + errors)
    write_json(folder / "results.json", [row | {"score": s} for row, s in zip(results, scores)])


def score(folder: Path) -> str:
    started = time.perf_counter()
    metrics = score_files(folder / "truth.json", folder / "results.json").metrics
    seconds = time.perf_counter() - started
    return f"{seconds:.1f} s, {process_megabytes():.0f} MB, AP {metrics['AP']:.1f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_case(Path(scratch))
        print(in_new_process(score, Path(scratch)))
