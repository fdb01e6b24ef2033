"""SAHI with an Ultralytics model, from a file to COCO results. Runs in the peers' environment."""

import argparse
import json
import time
from pathlib import Path

from offline import import_ultralytics

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights")
    parser.add_argument("scene")
    parser.add_argument("output", type=Path)
    parser.add_argument("--slice", type=int, default=640)
    parser.add_argument("--zoom", type=float, default=1.0, help="enlarge to the slice by this")
    parser.add_argument("--threshold", type=float, default=0.1)
    args = parser.parse_args()

    import_ultralytics()
    import numpy as np
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained(
        "ultralytics",
        args.weights,
        confidence_threshold=args.threshold,
        device="cpu",
        image_size=args.slice,
    )
    model.perform_inference(np.zeros((args.slice, args.slice, 3), np.uint8))

    started = time.perf_counter()
    # The pass over the whole scene, shrunk to one slice, can't see these objects, so it is off.
    result = get_sliced_prediction(
        args.scene,
        model,
        slice_height=round(args.slice / args.zoom),
        slice_width=round(args.slice / args.zoom),
        overlap_height_ratio=0.2,
        overlap_width_ratio=0.2,
        perform_standard_pred=False,
        verbose=0,
    )
    args.output.write_text(json.dumps(result.to_coco_predictions(image_id=1), default=float))
    print(time.perf_counter() - started)
