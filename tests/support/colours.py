"""Squares whose class is their colour, and short runs that learn to tell red from blue."""

import numpy as np

import speckdet
from support import as_user

COLOURS = {"red": (230, 40, 40), "blue": (40, 40, 230)}
WHOLE_IMAGES = """
from detectron2.config import LazyCall as L

from speckdet.config.loading import load_config
from speckdet.data.loading.mapper import SceneMapper

cfg = load_config("specknet/base")
cfg.dataloader.train.mapper = L(SceneMapper)(is_train=True, augmentations=[], image_format="{}")
globals().update(cfg)
"""


def coloured_set(folder, classes=("red", "blue")):
    """`classes` is the order of the list of names."""
    rng = np.random.default_rng(0)
    for seed, split in enumerate(["train"] * 12 + ["val"] * 2):
        pixels = as_user.noise(seed, 64, 64) // 8 + 100
        corners = np.array(as_user.grid(64, 32)) + rng.integers(-14, 2, (4, 2))
        names = rng.permutation(["red", "red", "blue", "blue"])
        for (x, y), name in zip(corners, names):
            pixels[y : y + 12, x : x + 12] = COLOURS[name]
        boxes = [(x, y, x + 12, y + 12) for x, y in corners]
        as_user.yolo(folder / split / f"{seed}.png", pixels, boxes, [*map(classes.index, names)])
    as_user.text(folder / "classes.txt", "\n".join(classes))
    return folder


def colour_run(made_once, order):
    """The folders of a run that takes its channels in this order, "RGB" or "BGR", and of its data.

    `made_once` is the fixture, so each run is trained once for all tests.
    """

    def train(folder):
        config = as_user.text(folder / "config.py", WHOLE_IMAGES.format(order))
        overrides = [*as_user.QUICK, "train.max_iter=60", "dataloader.batch_size=4"]
        data = coloured_set(folder / "set")
        speckdet.train(data, folder / "run", config=config, overrides=overrides)

    folder = made_once(f"colours-{order}", train)
    return folder / "run", folder / "set"
