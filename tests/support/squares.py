"""Scenes of squares, a stand-in model whose mistakes are known, and a person who makes none.

A square's colour tells the model its class and its score. Some squares are decoys.
"""

from typing import NamedTuple

import cv2
import numpy as np

from speckdet import Detections, Detector
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.model_files.info import ModelInfo
from speckdet.structures.shapes import Shapes

CLASSES = ["red", "blue"]
SIDE = 6


class Field(NamedTuple):
    pixels: np.ndarray
    #: The real objects, with `classes`.
    truth: Shapes


def field(side=480, count=300, seed=0):
    """The model misses about a fifth of the objects, and takes half of the decoys for objects."""
    rng = np.random.default_rng(seed)
    cells = rng.choice((side // 12) ** 2, count, replace=False)
    corners = np.column_stack(np.divmod(cells, side // 12)) * 12 + rng.integers(1, 5, (count, 2))
    is_real = rng.random(count) < 0.85
    scores = np.where(is_real, rng.uniform(0.38, 1, count), rng.uniform(0.3, 0.7, count))
    classes = rng.integers(2, size=count)
    pixels = rng.integers(60, 70, (side, side, 3), np.uint8)
    for (x, y), score, number in zip(corners, scores, classes):
        pixels[y : y + SIDE, x : x + SIDE] = (255 - 200 * number, 255 * score, 55 + 200 * number)
    return Field(pixels, Shapes(np.hstack([corners, corners + SIDE]), classes=classes)[is_real])


class SquareFinder:
    batch_pixels = 1
    threads = 0

    def __init__(self, shape):
        self.shape = shape
        self.tiles = 0

    def __call__(self, tiles, threshold):
        self.tiles += len(tiles)
        return [self._find(tile) for tile in tiles]

    def _find(self, tile):
        mask = np.maximum(tile[..., 0], tile[..., 2]) > 200
        stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
        colours = tile[stats[:, 1], stats[:, 0]]
        found = Detections.from_xywh(
            stats[:, :4], scores=colours[:, 1] / 255, classes=colours[:, 2] > 200
        )
        return found.as_kind(self.shape)


def model(shape="box", identity="first"):
    info = ModelInfo({}, CLASSES, Scaling(), [0.5, 0.5], None, SIDE, "", shape=shape)
    return Detector(SquareFinder(shape), info, identity, "squares")


def correct(review, window, truth):
    """Hands in all the truth near the window, of which the review has to keep the right part."""
    x0, y0, x1, y1 = window.bounds
    near = truth[(abs(truth.centres - [(x0 + x1) / 2, (y0 + y1) / 2]) < x1 - x0 + y1 - y0).all(1)]
    names = [CLASSES[number] for number in near.classes]
    return review.submit(window, near.as_kind(review.shape).geometry, names)


def go_through(review, truth, windows=10**6):
    """`truth` is that of the only scene, or a list with that of each."""
    truths = truth if isinstance(truth, list) else [truth]
    done = []
    while len(done) < windows and (window := review.next("count")):
        done.append(correct(review, window, truths[window.scene]))
    return done


def counts(truth):
    return dict(zip(CLASSES, np.bincount(truth.classes, minlength=2).tolist()))
