"""Drawn scenes that the shipped models recognise."""

import cv2
import numpy as np
from rasterio import Affine

METRE = Affine(1, 0, 500000, 0, -1, 4000000)
SEA = Affine(8.7, 0, 500000, 0, -8.7, 4000000)
#: The apron's airplanes under METRE.
PLANES = [
    (499985 + x, 3999985 - y, 500015 + x, 4000015 - y)
    for y in (60, 150, 240)
    for x in (60, 150, 240)
]


def apron():
    """300 x 300 RGB: nine white airliners of about 30 px, centred at 60, 150 and 240."""
    half = [
        (0, -16),
        (2.4, -12),
        (2.4, -4),
        (15, 3),
        (15, 6),
        (2.4, 3),
        (2, 11),
        (6, 14),
        (6, 16),
        (0, 15),
    ]
    outline = np.array(half + [(-x, y) for x, y in half[::-1]])
    pixels = np.random.default_rng(0).normal(135, 4, (300, 300, 1)).repeat(3, 2).astype(np.uint8)
    for i in range(9):
        turn = np.array([[np.cos(0.7 * i), np.sin(0.7 * i)], [-np.sin(0.7 * i), np.cos(0.7 * i)]])
        shape = outline @ turn + [60 + 90 * (i % 3), 60 + 90 * (i // 3)]
        for shift, value in ((2, 55), (0, 255)):
            points = ((shape + shift) * 16).astype(np.int32)
            cv2.fillPoly(pixels, [points], (value,) * 3, cv2.LINE_AA, 4)
    return pixels


def sea():
    """320 x 320, red, green, blue, NIR, reflectance x 65,535: 16 ships, centred at 40 + 80 k."""
    ships = np.zeros((1280, 1280), np.float32)
    for i in range(16):
        box = cv2.boxPoints(
            ((160 + 320 * (i % 4), 160 + 320 * (i // 4)), (40 + 3 * i, 10 + i / 2), 23 * i)
        )
        cv2.fillPoly(ships, [box.astype(np.int32)], 0.45 + 0.035 * i)
    ships = cv2.GaussianBlur(
        cv2.resize(ships, (320, 320), interpolation=cv2.INTER_AREA), (0, 0), 0.6
    )
    pixels = np.array([2800, 2200, 1500, 900]) + ships[..., None] * [7000, 9000, 14000, 15000]
    pixels += np.random.default_rng(0).normal(0, 120, pixels.shape)
    return pixels.astype(np.uint16)


def harbour(seed, cloud=False):
    """The sea's reflectance, in air of some haze, beside a coast of fields and towns."""
    rng = np.random.default_rng(seed)
    mix = cv2.resize(rng.random((12, 6), np.float32), (160, 320))[..., None]
    land = mix * [0.04, 0.07, 0.03, 0.38] + (1 - mix) * [0.2, 0.17, 0.14, 0.26]
    land *= rng.uniform(0.7, 1.2) * rng.uniform(0.9, 1.1, (320, 160, 1))
    scene = np.hstack([sea() / 65535, land]) + rng.uniform(0, 0.04)
    if cloud:
        scene[: rng.integers(20, 200), 330:] = rng.uniform(0.5, 1)
    return scene
