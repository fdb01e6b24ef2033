"""What should grow in proportion to its input, or stay quick: `check`, CONTEXT and pictures."""

import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from detectron2.structures import Instances
from detectron2.utils.visualizer import Visualizer
from measure import median_seconds
from torch_parts import tensor_megabytes, tiny_objects

from dcn_yolo.context import Context
from speckdet.data.opening import open_dataset
from speckdet.data.summary import summarize
from speckdet.visualization.visualizer import TinyVisualizer


def check(count: int) -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("images", "labels"):
            Path(scratch, folder).mkdir()
        for number in range(count):
            cv2.imwrite(
                f"{scratch}/images/{number}.jpg",
                rng.integers(256, size=(64, 64, 3), dtype=np.uint8),
            )
            lines = [f"0 {x:.6f} {y:.6f} 0.1 0.1\n" for x, y in rng.uniform(0.1, 0.9, (10, 2))]
            Path(scratch, f"labels/{number}.txt").write_text("".join(lines))
        started = time.perf_counter()
        images = summarize(open_dataset(scratch))["images"]
        print(
            f"check, {images:,} images: "
            f"{1000 * (time.perf_counter() - started) / images:.2f} ms each"
        )


@torch.no_grad()
def context(side: int) -> None:
    """The paper's finest level: 128 channels at stride 8."""
    features = torch.randn(1, 128, side // 8, side // 8).contiguous(
        memory_format=torch.channels_last
    )
    work = partial(Context(128, 4), features)
    megapixels = side**2 / 1e6
    # A bare addition shows what leaving the processor's cache costs any linear operation.
    seconds = median_seconds({"CONTEXT": work, "addition": lambda: features + 1}, 20)
    own, bare = (1000 * value / megapixels for value in seconds.values())
    memory = tensor_megabytes(work) / megapixels
    print(f"CONTEXT, {side} px, per megapixel: {memory:.1f} MB, {own:.1f} ms (addition {bare:.1f})")


def pictures() -> None:
    objects = tiny_objects(1500)
    image = np.zeros((800, 800, 3), np.uint8)
    found = Instances(
        (800, 800),
        pred_boxes=objects.gt_boxes,
        pred_classes=objects.gt_classes,
        scores=torch.rand(1500),
    )

    def draw(kind: type) -> object:
        return kind(image).draw_instance_predictions(found).get_image()

    rivals = {kind.__name__: partial(draw, kind) for kind in (TinyVisualizer, Visualizer)}
    for name, seconds in median_seconds(rivals, 1).items():
        print(f"{name}, 1,500 boxes: {seconds:.2f} s")


if __name__ == "__main__":
    for count in (3_000, 30_000):
        check(count)
    for side in (512, 1024, 2048):
        context(side)
    pictures()
