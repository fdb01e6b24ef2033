"""Bright discs on grainy ground, which a model learns in a few dozen steps."""

import cv2
import numpy as np

from speckdet.structures.shapes import Shapes

#: For teaching and for `train`.
QUICK = ["train.max_iter=40", "data.fit.crop_size=48", "data.fit.batch_size=8", "train.device=cpu"]


def field(side=192, count=60, seed=0):
    """The pixels, and the boxes of 9 px."""
    rng = np.random.default_rng(seed)
    cells = rng.choice((side // 16) ** 2, count, replace=False)
    centres = np.column_stack(np.divmod(cells, side // 16)) * 16 + rng.integers(6, 10, (count, 2))
    pixels = rng.integers(50, 80, (side, side, 3), np.uint8)
    for centre in centres.tolist():
        cv2.circle(pixels, centre, 4, (240, 230, 200), -1)
    return pixels, Shapes(np.hstack([centres - 4, centres + 5]))


def correct(review, window, truth):
    return review.submit(window, truth.as_kind(review.shape).geometry)
