"""Whole scenes with a model trained on `airport-tiny`: against SAHI, at scale, and across seams."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import in_new_process, process_megabytes
from mosaic import score_mosaic, write_mosaic

from speckdet import Detections, Detector
from speckdet.evaluation.counting import count_scores
from speckdet.imagery.io.opening import open_scene
from speckdet.inference.options import Options
from speckdet.inference.reading import DEFAULT_TILE
from speckdet.prediction.job import Outputs
from speckdet.prediction.predict import predict_all
from speckdet.structures.labels import Labels
from speckdet.structures.shapes import Shapes

PEER_THRESHOLD = 0.1


class _Timed:
    def __init__(self, detector: Detector):
        self.network, self.batch_pixels = detector.network, detector.network.batch_pixels
        self.threads, self.seconds = detector.network.threads, 0.0

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        started = time.perf_counter()
        found = self.network(tiles, threshold)
        self.seconds += (time.perf_counter() - started) / max(self.threads, 1)
        return found


def run_ours(model: str, scene: Path) -> dict[str, float]:
    """From the file to a GeoJSON and a preview, with a warm model at its own threshold."""
    detector = Detector.load(model)
    detector(np.zeros((DEFAULT_TILE, DEFAULT_TILE, 3), np.uint8))
    detector.network = network = _Timed(detector)
    started = time.perf_counter()
    predict_all(detector, [scene], Outputs(scene.parent / "out"), Options())
    seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "network share": network.seconds / seconds,
        "MB": process_megabytes(),
    }


def one_class(boxes: np.ndarray, scores: list[float]) -> Detections:
    return Detections(boxes, np.array(scores), np.zeros(len(scores), np.int64))


def f1_of(truth: Labels, found: Detections) -> dict[str, float]:
    return {"found": len(found), "F1": count_scores([truth], [found], [0.0])["F1"] or 0.0}


def show(name: str, figures: dict[str, float]) -> None:
    print(f"{name}:", ", ".join(f"{key} {value:.2f}" for key, value in figures.items()), flush=True)


def versus(args: argparse.Namespace, scene: Path) -> None:
    truth = write_mosaic(scene, 10_000, args.sparse)
    for model in args.models:
        figures = in_new_process(run_ours, model, scene)
        features = json.loads((scene.parent / "out/mosaic.geojson").read_text())["features"]
        rows = [feature["properties"] for feature in features]
        shapes = np.array([row.get("box") or row["point"] for row in rows])
        found = one_class(shapes, [row["score"] for row in rows])
        show(model, figures | f1_of(truth.as_kind(found.kind), found))
    script, output = Path(__file__).parent / "peers/run_sahi.py", scene.with_suffix(".json")
    for size in args.slices:
        command = [args.peer_python, script, args.peer_weights, scene, output, f"--slice={size}"]
        command.append(f"--threshold={PEER_THRESHOLD}")
        seconds = float(subprocess.check_output(command).split()[-1])
        rows = json.loads(output.read_text())
        found = one_class(
            Shapes.from_xywh([row["bbox"] for row in rows]).boxes, [row["score"] for row in rows]
        )
        show(f"SAHI, {size} px slices", {"seconds": seconds} | f1_of(truth, found))


def scale(args: argparse.Namespace, scene: Path) -> None:
    for side in (10_000, 30_000):
        write_mosaic(scene, side)
        for model in args.models:
            figures = in_new_process(run_ours, model, scene)
            show(
                f"{model}, {side:,} px",
                figures | {"ms per megapixel": 1e9 * figures["seconds"] / side**2},
            )


def seams(args: argparse.Namespace, scene: Path) -> None:
    truth, pixels = write_mosaic(scene, 2880), open_scene(scene).read().pixels
    for model in args.models:
        detector = Detector.load(model)
        # Tiles are spread evenly: three a side by default, and four at 800 px, so every seam moves.
        for name, tile in (("whole", 4096), ("tiled", None), ("other grid", 800)):
            found = detector(pixels, threshold=0, tile=tile)
            count = len(found.above(detector.info.thresholds))
            show(
                f"{model}, {name}",
                score_mosaic(truth.as_kind(found.kind), found) | {"count": count},
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["versus", "scale", "seams"])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--sparse", action="store_true", help="versus, on mostly empty ground")
    parser.add_argument("--peer-python", default=".peers/bin/python")
    peer = "runs/race/airport-tiny-10min-1cores/yolo11n/train/weights/last.pt"
    parser.add_argument("--peer-weights", default=peer)
    parser.add_argument("--slices", nargs="*", type=int, default=[640, 1024, 1280])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = {"versus": versus, "scale": scale, "seams": seams}[arguments.benchmark]
        benchmark(arguments, Path(scratch) / "mosaic.tif")
