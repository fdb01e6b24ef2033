"""Oriented boxes by shapely alone, and pictures of them."""

import cv2
import numpy as np
import shapely
from shapely import affinity

from speckdet.structures.detections import Detections
from support.datasets import write, write_image


def polygon(x, y, length, width, angle):
    """Counter-clockwise on the screen is clockwise where y points up, as it does for shapely."""
    upright = shapely.box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)
    return affinity.rotate(upright, -angle, (x, y))


def ring(row):
    return shapely.get_coordinates(polygon(*row))[:4]


def scattered_bars(seed, size=128, step=32):
    rng = np.random.default_rng(seed)
    centres = np.mgrid[step // 2 : size : step, step // 2 : size : step].reshape(2, -1).T
    rest = rng.uniform([14, 5, -90], [22, 8, 90], (len(centres), 3))
    return np.hstack([centres + rng.uniform(-3, 3, centres.shape), rest])


def bars(rows, width, height):
    fine = np.full((4 * height, 4 * width, 3), 30, np.uint8)
    for row in rows:
        cv2.fillPoly(
            fine, [(16 * (4 * ring(row) - 0.5)).round().astype(np.int32)], [230] * 3, shift=4
        )
    return cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA)


def write_bars(root, counts):
    """In DOTA's format."""
    for seed, split in enumerate(split for split, count in counts.items() for _ in range(count)):
        rows = scattered_bars(seed)
        write_image(root / split / f"{seed}.png", bars(rows, 128, 128))
        lines = (" ".join(map(str, ring(row).round(3).ravel())) + " bar 0\n" for row in rows)
        write(root / split / f"{seed}.txt", "".join(lines))
    return root


class BrightBars:
    """A network that finds each bright patch as an oriented box, or as its centre."""

    batch_pixels, threads = 2**16, 0

    def __init__(self, kind):
        self.kind = kind

    def __call__(self, tiles, threshold):
        return [self._find(tile).as_kind(self.kind) for tile in tiles]

    def _find(self, tile):
        count, patches = cv2.connectedComponents((tile[..., 0] > 127).astype(np.uint8))
        rows = []
        for number in range(1, count):
            points = np.argwhere(patches == number)[:, ::-1] + 0.5
            spreads, axes = np.linalg.eigh(np.cov(points.T, bias=True) + np.eye(2) / 12)
            angle = -np.degrees(np.arctan2(axes[1, 1], axes[0, 1]))
            rows.append([*points.mean(axis=0), *np.sqrt(12 * spreads[::-1]), angle])
        return Detections(np.reshape(rows, (-1, 5)), np.full(len(rows), 0.9), np.zeros(len(rows)))
