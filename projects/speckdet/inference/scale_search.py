"""Finding the scale of images that state no resolution.

Scouts look for objects in a sample of the images, at a few scales far apart. Small chips around
what they find are then tried at every scale, so that all scales are compared on the same objects.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speckdet.imagery.scene import Scene, Window
from speckdet.imagery.view import View, resolution_of
from speckdet.inference.backends import Network
from speckdet.inference.options import Options
from speckdet.inference.pipeline import run_tiles
from speckdet.inference.reading import SceneTile
from speckdet.inference.tiling import plan_tiles, whole_tile
from speckdet.model_files.info import ModelInfo
from speckdet.structures.detections import Detections

ZOOMS = (1.6, 1.0, 0.62, 0.4, 0.25, 0.15)
_OWN = ZOOMS.index(1)
_SCOUTS = (1.6, 0.7, 0.25)
#: The network's pixels for each scout: this share of the images' own, within these bounds.
_SHARE = 0.015
_LEAST = 2**17
_MOST = 2**20
#: Images smaller than this get three times the least, since each decides on few objects.
_LARGE = 2**23
#: Where the sample shows too few objects, the coarsest scout goes on for up to this many pixels.
_MOST_OF_ALL = 2**25
_SCOUT_SIDE = 256
#: How many objects are compared for each 2^17 pixels of that.
_OBJECTS = 6
#: Another scale has to raise the objects' mean score by this much.
_CLEARLY = 0.04
#: Fewer objects than this decide only if they are beyond doubt.
_FEW = 3


class _Object(NamedTuple):
    view: View
    found: Detections  # one, in its scene's pixels


def needs_search(view: View, info: ModelInfo, options: Options) -> bool:
    wanted = options.find_scale and options.resample and options.zoom is None
    return bool(wanted and info.resolution and not resolution_of(view.scene, options))


def scale_group(scene: Scene) -> tuple[Path, int, int]:
    return scene.path.parent, scene.width, scene.height


def zoomed(view: View, zoom: float) -> View:
    note = "it states no resolution, and " + (
        "nothing in it suggests another size than its own"
        if zoom == 1
        else f"suits the model best at {zoom:g} times its size (--zoom overrides that)"
    )
    return replace(view.enlarged(zoom), notes=(*view.notes, note))


def find_zoom(network: Network, info: ModelInfo, views: Sequence[View]) -> float:
    """For images of one size."""
    pixels = len(views) * views[0].scene.width * views[0].scene.height
    budget = float(
        np.clip(_SHARE * pixels, _LEAST if pixels > _LARGE * len(views) else 3 * _LEAST, _MOST)
    )
    if pixels > _LARGE * len(views):  # One scout is enough to see that the size is right.
        first = _found_at(network, info, _sample(views, _SCOUTS[1], _LEAST))[:_OBJECTS]
        if len(first) >= _FEW and _best_zoom(network, info, first) == 1.0:
            return 1.0
    return _best_zoom(network, info, _scout(network, info, views, budget)) or 1.0


def _best_zoom(network: Network, info: ModelInfo, objects: Sequence[_Object]) -> float | None:
    """None if they are too few to tell."""
    table = _scores(network, info, objects)
    # Something that is an object at no scale was a scout's false alarm.
    sure = [(1 + 3 * info.thresholds[each.found.classes[0]]) / 4 for each in objects]
    table = table[table.max(axis=1) >= sure]
    # Among six scales, something nearly always looks like an object at one.
    if len(table) < _FEW and table.max(initial=0) < 1 - 0.4 * (1 - min(info.thresholds)):
        return None
    means = table.mean(axis=0)
    gains = table[:, means.argmax()] - table[:, _OWN]
    clear = gains.mean() > _CLEARLY + 0.2 / len(gains)
    return ZOOMS[means.argmax()] if clear else 1.0


def _scout(
    network: Network, info: ModelInfo, views: Sequence[View], budget: float
) -> list[_Object]:
    """From each scout in turn: a coarse one sees more ground, but only the large objects."""
    finds = [_found_at(network, info, _sample(views, zoom, budget)) for zoom in _SCOUTS]
    objects = [each for turn in zip_longest(*finds) for each in turn if each]
    # An airport is a small part of a scene. The coarsest scout sees all of it at little cost.
    rest = _sample(views, _SCOUTS[-1], _MOST_OF_ALL, skip=budget) if len(objects) < _OBJECTS else ()
    objects += _found_at(network, info, rest, enough=2 * _OBJECTS - len(objects))
    return objects[: max(round(_OBJECTS * budget / _LEAST), 2 * _OBJECTS if rest else 0)]


def _found_at(
    network: Network, info: ModelInfo, pieces: Iterable[SceneTile], enough: float = math.inf
) -> list[_Object]:
    """In an order that is random, and the same each time."""
    objects: list[_Object] = []
    for piece, found in run_tiles(network, pieces, [0.8 * value for value in info.thresholds]):
        found = found.sized(info.largest_side / piece.view.zoom[0])
        view = replace(piece.view, zoom=(info.zoom, info.zoom))
        objects += [_Object(view, found[row]) for row in range(len(found))]
        if len(objects) >= enough:
            break
    return [objects[row] for row in np.random.default_rng(0).permutation(len(objects))]


def _sample(
    views: Sequence[View], zoom: float, budget: float, skip: float = 0
) -> Iterator[SceneTile]:
    """Windows of the images in an order that is random, and the same each time."""
    scene = views[0].scene
    side = round(_SCOUT_SIDE / zoom)
    windows = [tile.window for tile in plan_tiles(scene.width, scene.height, side, 0)]
    spent = 0.0
    for place in np.random.default_rng(0).permutation(len(views) * len(windows)).tolist():
        view = views[place // len(windows)]
        window = windows[place % len(windows)]
        if spent >= budget:
            return
        if spent >= skip:
            yield _piece(view, window, zoom)
        spent += window.width * window.height * zoom**2


def _scores(network: Network, info: ModelInfo, objects: Sequence[_Object]) -> np.ndarray:
    """(objects, zooms) the best score of a detection on each object."""
    places = []
    pieces = []
    for row, (view, found) in enumerate(objects):
        length = found.sides.max()
        x, y = found.centres[0].astype(int).tolist()
        for column, zoom in enumerate(ZOOMS):
            if 4 <= length * zoom * info.zoom <= 1.5 * info.largest_side:
                margin = math.ceil(length / 2 + 24 / (zoom * info.zoom))
                window = Window(x, y, 1, 1).grown(margin, view.scene.width, view.scene.height)
                places.append((row, column))
                pieces.append(_piece(view, window, zoom))
    table = np.zeros((len(objects), len(ZOOMS)))
    for (row, column), (_, found) in zip(
        places, run_tiles(network, pieces, [0.1] * len(info.classes))
    ):
        _, rows, iou = objects[row].found.overlaps(found.sized(objects[row].found.sides.max()))
        table[row, column] = found.scores[rows[iou > 0.4]].max(initial=0)
    return table


def _piece(view: View, window: Window, zoom: float) -> SceneTile:
    return SceneTile(view.enlarged(zoom), whole_tile(window), number=0)
