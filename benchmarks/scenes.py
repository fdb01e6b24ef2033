"""Whole scenes with a model trained on `airport-tiny`: against SAHI, at scale, across seams, and
as people deliver them, beside an earlier release.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
from deliveries import made, served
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
#: Each delivery's file, and the shipped model that is run on it.
DELIVERIES = {
    "uncompressed": ("mosaic.tif", "airplanes"),
    "lzw": ("lzw.tif", "airplanes"),
    "deflate": ("deflate.tif", "airplanes"),
    "jpeg": ("jpeg.tif", "airplanes"),
    "url": ("jpeg.tif", "airplanes"),
    "overviews": ("fine.tif", "airplanes"),
    "jpeg2000": ("sentinel2", "sentinel2-ships"),
}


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
    for size, zoom in product(args.slices, args.peer_zooms):
        command = [args.peer_python, script, args.peer_weights, scene, output, f"--slice={size}"]
        command += [f"--threshold={PEER_THRESHOLD}", f"--zoom={zoom}"]
        seconds = float(subprocess.check_output(command).split()[-1])
        rows = json.loads(output.read_text())
        found = one_class(
            Shapes.from_xywh([row["bbox"] for row in rows]).boxes, [row["score"] for row in rows]
        )
        show(f"SAHI, {size} px slices at zoom {zoom:g}", {"seconds": seconds} | f1_of(truth, found))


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


def run_release(source: Path | None, model: str, path: Path, by_url: bool) -> dict[str, float]:
    """`source` is the `projects` folder of another release. "read" counts in sizes of the input."""
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    ranges: list[int] = []
    with served(path, ranges) if by_url else nullcontext(str(path)) as name:
        command = [sys.executable, str(Path(__file__).with_name("one_scene.py")), model, name]
        figures = json.loads(subprocess.check_output(command, env=environment))
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
    read = figures.pop("bytes")
    figures["first thread %"] = 100 * figures.pop("first thread") / figures["processor"]
    if by_url:
        return figures | {"read": sum(ranges) / size, "requests": len(ranges)}
    return figures | {"read": read / size}


def decoding(folder: Path) -> dict[str, float]:
    """GDAL takes all cores for that."""
    started, used = time.perf_counter(), time.process_time()
    for path in folder.glob("*.jp2"):
        with rasterio.open(path) as file:
            file.read()
    return {"seconds": time.perf_counter() - started, "processor": time.process_time() - used}


def deliveries(args: argparse.Namespace, scene: Path) -> None:
    """Both releases run the earlier one's model files. `models` are then run on the mosaic."""
    folder = args.inputs or scene.parent
    for name in args.only or DELIVERIES:
        file, model = DELIVERIES[name]
        path = made(folder, file)
        if args.earlier:
            model = str(args.earlier / f"speckdet/shipped/{model}.safetensors")
        now = run_release(None, model, path, name == "url")
        show(f"{name}, now", now)
        if args.earlier:
            before = run_release(args.earlier, model, path, name == "url")
            show(f"{name}, earlier", before)
            show(f"{name}, earlier over now", {key: before[key] / now[key] for key in before})
        if name == "jpeg2000":
            show(f"{name}, decoding alone", decoding(path))
    for model in args.models:
        show(model, run_release(None, model, made(folder, "mosaic.tif"), False))
    for model in args.earlier_models:
        show(
            f"{model}, earlier", run_release(args.earlier, model, made(folder, "mosaic.tif"), False)
        )


if __name__ == "__main__":
    benchmarks = {"versus": versus, "scale": scale, "seams": seams, "deliveries": deliveries}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--sparse", action="store_true", help="versus, on mostly empty ground")
    parser.add_argument("--peer-python", default=".peers/bin/python")
    peer = "runs/race/airport-tiny-10min-1cores/yolo11n/train/weights/last.pt"
    parser.add_argument("--peer-weights", default=peer)
    parser.add_argument("--slices", nargs="*", type=int, default=[640, 1024, 1280])
    parser.add_argument("--peer-zooms", nargs="*", type=float, default=[1.0])
    group = parser.add_argument_group("deliveries")
    group.add_argument("--earlier", type=Path, help="the `projects` folder of an earlier release")
    group.add_argument("--earlier-models", nargs="*", default=[], help="for it, on the mosaic")
    group.add_argument("--inputs", type=Path, help="a folder in which the inputs are kept")
    group.add_argument("--only", nargs="*", choices=DELIVERIES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks[arguments.benchmark](arguments, Path(scratch) / "mosaic.tif")
