"""Train an Ultralytics nano model from scratch for a fixed time, and run it over the test images.

Runs in the peers' environment. `race.py` calls it on a copy of the data, since it writes caches
beside the labels, and scores `found.json`.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import median

from offline import import_ultralytics

#: The clock sets the length, but `epochs` still chooses the optimizer. With the default of 100, a
#: set of 2,000 images gets MuSGD in place of AdamW, and its steps take four times as long on a CPU.
SHORT = {"nbs": 16, "warmup_epochs": 0.5, "epochs": 10}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder in the YOLO layout, with a data.yaml")
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", default="yolo11n")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--size", type=int, default=320)
    parser.add_argument(
        "--short", action="store_true", help="an update every batch, and half an epoch of warm-up"
    )
    args = parser.parse_args()

    model = import_ultralytics().YOLO(f"{args.model}.yaml")
    started = time.perf_counter()
    model.train(
        data=str(args.data.resolve() / "data.yaml"),
        project=str(args.output.resolve()),
        exist_ok=True,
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
        **(SHORT if args.short else {}),
    )
    minutes = (time.perf_counter() - started) / 60
    parameters = sum(parameter.numel() for parameter in model.model.parameters())

    found = {}
    milliseconds = []
    for path in sorted((args.data / "images/test").iterdir()):
        started = time.perf_counter()
        (result,) = model.predict(path, imgsz=args.size, conf=0.001, max_det=1500, verbose=False)
        milliseconds.append(1000 * (time.perf_counter() - started))
        shapes = result.boxes if result.obb is None else result.obb
        found[path.stem] = shapes.data.tolist()  # the shape, the score and the class
    figures = {"minutes": minutes, "parameters": parameters, "ms": median(milliseconds)}
    (args.output / "found.json").write_text(json.dumps({"found": found, **figures}))
