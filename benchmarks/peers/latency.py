"""Our network's time per megapixel beside YOLO11n's. Runs in the peers' environment."""

import argparse
import time
from statistics import median

import numpy as np
import torch
from offline import import_ultralytics

from speckdet import Detector

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("peer_weights")
    args = parser.parse_args()
    ours = Detector.load(args.model, "cpu", mixed_precision=False).network
    peer = import_ultralytics().YOLO(args.peer_weights).model.fuse().eval()
    peer.to(memory_format=torch.channels_last).requires_grad_(False)

    for side in (320, 640, 1024):
        image = np.zeros((side, side, 3), np.uint8)
        tensor = torch.zeros(1, 3, side, side).contiguous(memory_format=torch.channels_last)
        # Ours includes normalising, decoding and NMS; the peer's is its forward pass alone.
        times = []
        for _ in range(12):
            marks = [time.perf_counter()]
            ours([image], 0.1)
            marks.append(time.perf_counter())
            peer(tensor)
            times.append(np.diff([*marks, time.perf_counter()]) * 1e9 / side**2)
        own, other = map(median, zip(*times[2:]))
        print(
            f"{side} px: ours {own:.0f} ms per megapixel, YOLO11n {other:.0f} ({own / other:.2f} x)"
        )
