"""Batches per second and core of the papers' configs, on sets four times the memory cache."""

import argparse
import tempfile
import time
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import torch
from generated import write_set

from speckdet.config.loading import load_config
from speckdet.training.trainer import Trainer

CONFIGS = ["dcn_yolo/aitod", "dcedet/aitodv2_r50_1x"]
#: How many images, and their side.
SETS = {"PNG": (64, 800), "GeoTIFF": (1, 6400)}


def measure(config: str, folder: Path, megabytes: float, steps: int) -> str:
    """In this process, with one thread. The first pass over the images is left out."""
    settings = [f"data.source={folder}", "data.train_split=train", "train.device=cpu"]
    cfg = load_config(config, [*settings, f"dataloader.cache_megabytes={megabytes}"])
    batches: Any = iter(Trainer.build_train_loader(cfg))
    with closing(batches):
        *_, batch = islice(batches, 200 // cfg.dataloader.batch_size)
        started = time.process_time()
        for _ in islice(batches, steps):
            pass
        seconds = (time.process_time() - started) / steps
    size = sum(item["image"].nbytes for item in batch) / 1e6
    return f"{1000 * seconds:.1f} ms and {size:.0f} MB a batch"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    steps = parser.parse_args().steps
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for kind, (count, side) in SETS.items():
            folder = write_set(Path(scratch) / kind, count, side, as_geotiff=kind == "GeoTIFF")
            for config in CONFIGS:
                print(
                    f"{config}, {kind}:",
                    measure(config, folder, count * side**2 * 3 / 2**22, steps),
                    flush=True,
                )
