"""Run every shape of model, with and without objects, on the libraries that are installed.

`make lowest` runs this on the oldest versions that setup.py allows. It needs no torch.
"""

import argparse
import io
import json
import sys
import tempfile
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import rasterio
from PIL import Image

from speckdet import Detector
from speckdet.cli.main import main
from speckdet.prediction.formats import OUTPUT_FORMATS

STORED = Path(__file__).parents[1] / "tests/files/stored"
MODELS: list[str | Path] = [
    STORED / "specknet-2.safetensors",
    STORED / "specknet-2.onnx",
    STORED / "dcn_yolo-1.onnx",
    STORED / "specknet-oriented-2.safetensors",
    STORED / "specknet-oriented-2.onnx",
    "urban-trees",
]


def speckdet(*arguments: object) -> dict:
    with redirect_stdout(io.StringIO()) as output:
        status = main([*map(str, arguments), "--json"])
    if status:
        sys.exit(f"FAILED: speckdet {' '.join(map(str, arguments))}")
    return json.loads(output.getvalue())


def with_objects(shape: str) -> np.ndarray:
    if shape != "point":
        return np.array(Image.open(STORED / "scenes/images/val/generated_0002.png").convert("RGB"))
    park = np.full((128, 128, 3), (170, 160, 140), np.uint8)
    for x in range(24, 128, 40):
        cv2.circle(park, (x - 3, 61), 7, (35, 40, 50), -1)
        cv2.circle(park, (x, 64), 7, (70, 100, 65), -1)
    return cv2.GaussianBlur(park, (0, 0), 1)


def write_map(path: Path, pixels: np.ndarray, metres: float, east: float) -> None:
    transform = rasterio.Affine(metres, 0, east, 0, -metres, 4_000_000)
    height, width, bands = pixels.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, bands, "EPSG:32633", transform, "uint8"
    ) as file:
        file.write(pixels.transpose(2, 0, 1))


def check(model: str | Path, folder: Path) -> None:
    info = Detector.load(model, "cpu").info
    objects = with_objects(info.shape)
    images = {"objects": objects, "dark": objects // 4, "empty": np.full_like(objects, 110)}
    for place, (name, pixels) in enumerate(images.items()):
        Image.fromarray(pixels).save(folder / f"{name}.png")
        write_map(folder / f"{name}.tif", pixels, info.resolution or 1, 500_000 + 1000 * place)
    formats = [word for name in OUTPUT_FORMATS for word in ("--format", name)]
    for suffix, flags in ((".tif", formats), (".png", [])):
        inputs = [folder / f"{name}{suffix}" for name in images]
        flags = [*flags, "--threshold", "0.2", "--output", str(folder / suffix[1:])]
        result = speckdet("predict", model, *inputs, *flags)
        found, _, in_empty = (sum(image["counts"].values()) for image in result["images"])
        print(
            f"{Path(model).name}, {info.shape}, {suffix}: {found} objects, and {in_empty} in none"
        )
        if not found or in_empty:
            sys.exit("FAILED: it should find some, and none in the empty image")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="further models to run")
    names = ("onnxruntime", "numpy", "pillow", "rasterio")
    print(", ".join(f"{name} {version(name)}" for name in names))
    for model in [*MODELS, *parser.parse_args().models]:
        with tempfile.TemporaryDirectory() as scratch:
            check(model, Path(scratch))
    with tempfile.TemporaryDirectory() as scratch:
        speckdet("check", STORED / "scenes")
        speckdet("eval", MODELS[0], "--data", STORED / "scenes", "--output", scratch)
    print("All ran.")
