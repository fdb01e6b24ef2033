"""Telling masks from photos, by their pixels. Published sets often have both under one name."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.imagery.scene import Scene

#: So many images of a folder are enough to tell.
_SAMPLE = 5
#: A mask has few colours, and most of its pixels are just like their neighbours.
_MOST_COLOURS, _LEAST_FLAT = 64, 0.9


def find_masks(namesakes: Sequence[Sequence[Path]], scene_of: Callable[[Path], Scene]) -> set[Path]:
    """`namesakes` are groups of images that share a stem. The files of one type in one folder are
    masks if they look so, and most of them have a namesake that doesn't.
    """
    alike = defaultdict(list)
    for images in namesakes:
        for image in images:
            alike[image.parent, image.suffix].append(image)

    @cache
    def holds_masks(folder: Path, suffix: str) -> bool:
        return are_masks(alike[folder, suffix], scene_of)

    beside_a_photo: set[Path] = set()
    for images in namesakes:
        if len(images) > 1 and not all(holds_masks(i.parent, i.suffix) for i in images):
            beside_a_photo.update(i for i in images if holds_masks(i.parent, i.suffix))
    return {
        image
        for images in alike.values()
        if 2 * len(beside_a_photo.intersection(images)) > len(images)
        for image in images
    }


def are_masks(images: Sequence[Path], scene_of: Callable[[Path], Scene]) -> bool:
    try:
        return all(_is_mask(scene_of(image)) for image in images[:: len(images) // _SAMPLE + 1])
    except SpeckDetError:  # It is reported when the images are checked.
        return False


def _is_mask(scene: Scene) -> bool:
    """All of it has to look so, since a part of a photo may be nodata or cloud."""
    with scene:
        return all(_looks_drawn(scene.read(window).pixels) for window in scene.windows())


def _looks_drawn(pixels: np.ndarray) -> bool:
    is_flat = (pixels[:, 1:] == pixels[:, :-1]).all(axis=2)
    if is_flat.sum() < _LEAST_FLAT * is_flat.size:
        return False
    return len(np.unique(pixels[:, 1:][~is_flat], axis=0)) <= _MOST_COLOURS
