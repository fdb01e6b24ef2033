"""Our network's time per megapixel beside YOLO11n's. Run it in the peers' environment, on one
core.
"""

import argparse
import time
from statistics import median

import numpy as np
import torch
from offline import import_ultralytics

from speckdet import Detector
from speckdet.data.opening import open_dataset

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("peer_weights")
    parser.add_argument(
        "--data", default="airport-tiny", help="whose test images to piece together"
    )
    args = parser.parse_args()
    detector = Detector.load(args.model, "cpu")
    ours = detector.network
    threshold = min(detector.thresholds())
    peer = import_ultralytics().YOLO(args.peer_weights).model.fuse().eval()
    peer.to(memory_format=torch.channels_last).requires_grad_(False)
    cells = [s.scene.read().pixels for s in open_dataset(args.data).split("test")]
    mosaic = np.vstack([np.hstack(cells[first : first + 4]) for first in range(0, 16, 4)])

    for side in (320, 640, 1024):
        image = np.broadcast_to(mosaic[:side, :side], (side, side, 3)).copy()
        tensor = torch.from_numpy(image)[None].permute(0, 3, 1, 2) / 255
        # Ours includes normalising, decoding and NMS; the peer's is its forward pass alone.
        times = []
        for _ in range(12):
            marks = [time.perf_counter()]
            ours([image], threshold)
            marks.append(time.perf_counter())
            peer(tensor)
            times.append(np.diff([*marks, time.perf_counter()]) * 1e9 / side**2)
        own, other = map(median, zip(*times[2:]))
        print(
            f"{side} px: ours {own:.0f} ms per megapixel, YOLO11n {other:.0f} ({own / other:.2f} x)"
        )
