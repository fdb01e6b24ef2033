"""More variety for data that a run sees many times over, above all for a few labelled images."""

from collections.abc import Sequence

import cv2
import numpy as np

from speckdet.loading.augment import Augmentation
from speckdet.loading.cutting import Crop, oriented_mask
from speckdet.structures.labels import Labels

#: In px: the ground that comes along with a pasted object, and over which it fades.
PASTE_MARGIN = 3
#: Ground that differs by this share in any band is of another kind: no ship is put on land.
OTHER_GROUND = 0.4


class Variety:
    """It keeps a model from learning its few examples by heart, but slows it on many.

    Args:
        augmentation: Takes the place of the usual one, but for its flips.
        paste: How many more objects are pasted into a crop, on average.
        overlay: The chance that other ground shows through a crop.
        views: The crops per training object, over the whole run, from which any crops get all
            this, and from which all do. In between, their share grows with the logarithm.
    """

    def __init__(
        self, augmentation: Augmentation, paste: float, overlay: float, views: Sequence[float]
    ):
        if not 0 < views[0] < views[1]:
            raise ValueError("views must be two rising numbers above 0")
        self.augmentation = augmentation
        self.paste = paste
        self.overlay = overlay
        self.views = views

    def share(self, crops: int, objects: int) -> float:
        return float(np.interp(np.log(crops / max(objects, 1)), np.log(self.views), [0, 1]))


def pasted(crop: Crop, chip: Crop, rng: np.random.Generator) -> Crop:
    """With a chip of one object put at a random place, unless it doesn't belong there."""
    size = np.array(chip.pixels.shape[1::-1])
    room = np.array(crop.pixels.shape[1::-1])
    if (size >= room).any():
        return crop
    x, y = rng.integers(room - size).tolist()
    added = chip.labels.shift(x, y)
    if (
        (abs(crop.labels.centres - added.centres) < (crop.labels.sides + added.sides) / 2 + 1)
        .all(axis=1)
        .any()
    ):
        return crop
    across, down = (
        np.minimum(np.arange(n), np.arange(n)[::-1]).astype(np.float32) + 0.5 for n in size
    )
    alpha = np.outer(*(np.minimum(ramp / (PASTE_MARGIN + 1), 1) for ramp in (down, across)))[
        ..., None
    ]
    ground = crop.pixels[y : y + size[1], x : x + size[0]]
    difference = chip.pixels - ground
    # Most of the step between the two grounds is taken out, so that it gives nothing away.
    step = (difference * (1 - alpha)).sum(axis=(0, 1)) / (1 - alpha).sum()
    if abs(step).max() > OTHER_GROUND * (abs(ground.mean()) + 20):
        return crop
    if chip.labels.kind == "oriented":  # Its neighbours show in the corners, with no labels.
        inside = oriented_mask(chip.labels, chip.pixels.shape).astype(np.float32)
        alpha = alpha * cv2.blur(inside, (3, 3))[..., None]
    ground += alpha * (difference - 0.7 * step)
    return Crop(crop.pixels, Labels.join([crop.labels, added]))


def overlaid(crop: Crop, ground: np.ndarray, rng: np.random.Generator) -> Crop:
    """With the texture of other ground, which shows no object, added."""
    height, width = np.minimum(crop.pixels.shape[:2], ground.shape[:2])
    texture = ground[:height, :width] - ground[::4, ::4].mean(axis=(0, 1), dtype=np.float32)
    crop.pixels[:height, :width] += np.float32(rng.uniform(0.2, 0.6)) * texture
    return crop
