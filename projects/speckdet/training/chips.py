"""Small parts of scenes, held in memory just as a model sees them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np
import rasterio.features
import shapely
from rasterio import Affine

from speckdet.imagery.geo.coverage import windows_over
from speckdet.imagery.geo.footprints import outline
from speckdet.imagery.io.arrays import ArrayScene
from speckdet.imagery.radiometry.values import Conversion
from speckdet.imagery.scene import StoredPixels, Window
from speckdet.imagery.view import View, resized
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.structures.detections import Detections
from speckdet.structures.shapes import Shapes

S = TypeVar("S", bound=Shapes)
#: In the model's px: the most that a random chip is wide and high.
_SIDE = 512
#: Detections that score less play no part in teaching or in self-training.
LOWEST_SCORE = 0.1


class Chip(NamedTuple):
    #: Of its own pixels, which need no converting or resampling.
    view: View
    #: Where it lies in its scene.
    window: Window

    @property
    def pixels(self) -> np.ndarray:
        return self.view.scene.read().pixels

    def from_scene(self, shapes: S) -> S:
        return shapes.shift(-self.window.x, -self.window.y).scale(*self._zoom)

    def to_scene(self, shapes: S) -> S:
        across, down = self._zoom
        return shapes.scale(1 / across, 1 / down).shift(self.window.x, self.window.y)

    @property
    def _zoom(self) -> tuple[float, float]:
        scene = self.view.scene
        return scene.width / self.window.width, scene.height / self.window.height


def cut_chip(view: View, window: Window) -> Chip | None:
    """What lies outside the view's area is filled in like nodata. None if that is all of it."""
    pixels, valid = view.read_ground(window)
    if view.area is not None and not view.area.contains(shapely.box(*window.bounds)):
        place = Affine.translation(window.x, window.y)
        inside = rasterio.features.geometry_mask([view.area], pixels.shape[:2], place, invert=True)
        valid = inside if valid is None else valid & inside
    if valid is not None and not valid.any():
        return None
    width = max(1, round(window.width * view.zoom[0]))
    height = max(1, round(window.height * view.zoom[1]))
    scene = ArrayScene(resized(view.prepare(StoredPixels(pixels, valid)), width, height))
    scaling = replace(view.scaling, source_bands=scene.count, bands=None, low=None, high=None)
    unchanged = Conversion(np.zeros(scene.count), np.ones(scene.count))
    chip_view = View(scene, scaling, list(scene.bands), unchanged, (1, 1), finds_collar=False)
    return Chip(chip_view, window)


def detect_in(chips: Sequence[Chip], runner: Runner, augment: bool = False) -> list[Detections]:
    """In each chip's own pixels."""
    options = Options(threshold=LOWEST_SCORE, augment=augment)
    return list(runner.stream([chip.view for chip in chips], options))


def random_chips(
    views: Sequence[View], pixels: float, rng: np.random.Generator
) -> Iterator[list[tuple[int, Chip]]]:
    """All of the views' ground, in batches of about so many of the model's `pixels`, each from
    random places. A chip comes with the row of its view.
    """
    places = []
    for row, view in enumerate(views):
        area = outline(view.scene) if view.area is None else view.area
        side = round(_SIDE / min(view.zoom))
        places += [(row, window) for window in windows_over(area, view.scene, side)]
    batch = []
    total = 0.0
    for number in rng.permutation(len(places)).tolist():
        row, window = places[number]
        batch.append(number)
        total += window.width * window.height * np.prod(views[row].zoom)
        if total >= pixels:
            yield _cut_all(views, [places[each] for each in sorted(batch)])
            batch = []
            total = 0
    if batch:
        yield _cut_all(views, [places[each] for each in sorted(batch)])


def _cut_all(views: Sequence[View], places: list[tuple[int, Window]]) -> list[tuple[int, Chip]]:
    """Each scene is opened once, and read from the top."""
    chips = []
    for row, of_scene in groupby(places, lambda place: place[0]):
        with views[row].scene:
            chips += [(row, chip) for _, w in of_scene if (chip := cut_chip(views[row], w))]
    return chips
