"""A model on a set's test split: as it is, degraded, and its false alarms where it has no
objects.
"""

import argparse
from collections.abc import Callable

import cv2
import numpy as np

from speckdet import Detector
from speckdet.data.opening import open_dataset
from speckdet.evaluation.counting import count_scores
from speckdet.evaluation.scoring import score
from speckdet.imagery.view import resized


def as_jpeg(pixels: np.ndarray) -> np.ndarray:
    _, saved = cv2.imencode(".jpg", pixels[..., 2::-1], [cv2.IMWRITE_JPEG_QUALITY, 50])
    return np.dstack(
        [np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR))[..., ::-1], pixels[..., 3:]]
    )


def scaled(factor: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda pixels: resized(pixels, *(round(side * factor) for side in pixels.shape[1::-1]))


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "as it is": lambda pixels: pixels,
    "blurred by 1 px": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1),
    "JPEG at quality 50": as_jpeg,
    "0.7 times the size": scaled(0.7),
    "1.4 times the size": scaled(1.4),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    detector = Detector.load(args.model)
    dataset = open_dataset(args.data)
    samples = dataset.split(args.split)
    occupied, ground = ([s for s in samples if bool(len(s.truth)) == has] for has in (True, False))
    truth = [sample.truth for sample in occupied]
    for name, change in CHANGES.items() if occupied else ():
        found = []
        for sample in occupied:
            with sample.scene as scene:
                pixels = change(scene.read().pixels)
            own = detector(pixels, threshold=0, resample=False)  # It isn't told of the change.
            found.append(own.scale(scene.width / pixels.shape[1], scene.height / len(pixels)))
        metrics = score(truth, found, dataset.classes).metrics
        metrics |= count_scores(truth, found, detector.thresholds())
        keys = [key for key in ("AP", "AP50", "F1", "count_error") if key in metrics]
        print(f"{name}:", ", ".join(f"{key} {metrics[key]:.1f}" for key in keys), flush=True)
    if ground:
        alarms = sum(len(detector(sample.path, resample=False)) for sample in ground)
        megapixels = sum(sample.scene.width * sample.scene.height for sample in ground) / 1e6
        print(
            f"{alarms} false alarms on {megapixels:.1f} megapixels with no objects: "
            f"{alarms / megapixels:.2f} each"
        )
