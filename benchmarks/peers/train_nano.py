"""Train Ultralytics' YOLO11n from scratch for a fixed time. Runs in the peers' environment."""

import argparse
import shutil
from pathlib import Path

from offline import import_ultralytics

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder in the YOLO layout, with a data.yaml")
    parser.add_argument("output", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--size", type=int, default=320)
    args = parser.parse_args()

    # It writes caches beside the labels, so it gets a copy.
    data = shutil.copytree(args.data, args.output.resolve() / "data", copy_function=shutil.copyfile)
    import_ultralytics().YOLO("yolo11n.yaml").train(
        data=str(data / "data.yaml"),
        project=str(args.output.resolve()),
        time=args.minutes / 60,
        imgsz=args.size,
        batch=16,
        cache="ram",
        channels_last=True,
        flipud=0.5,
        close_mosaic=2,
        val=False,
        plots=False,
        pretrained=False,
        amp=False,
        device="cpu",
    )
