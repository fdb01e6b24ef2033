"""The report's gallery: the windows with the most mistakes, with their pixels and boxes."""

import base64
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import shapely

from speckdet.evaluation.mistakes import Verdicts
from speckdet.imagery.scene import Scene, Window
from speckdet.imagery.view import View
from speckdet.inference.tiling import plan_tiles
from speckdet.structures.shapes import Shapes
from speckdet.visualization.drawing import encode, to_rgb

#: Larger images are cut into windows of at most this side, so that every card has true pixels.
WINDOW = 832
MAX_CARDS = 60
MAX_BYTES = 11 * 2**20
_BYTES_PER_NUMBER = 7


def gallery(
    views: Sequence[View],
    images: Sequence[Verdicts],
    thresholds: np.ndarray,
) -> list[dict[str, Any]]:
    """The worst windows of all and the worst of each class, by turns, as many as fit."""
    totals: Counter[tuple[int, Window]] = Counter()
    by_class: dict[int, Counter[tuple[int, Window]]] = defaultdict(Counter)
    for number, (view, image) in enumerate(zip(views, images)):
        alarms = image.false_alarms(thresholds)
        misses = image.misses(thresholds)
        classes = np.hstack([alarms.classes, misses.classes])
        points = np.vstack([_centres(alarms, view.scene), _centres(misses, view.scene)])
        for tile in plan_tiles(view.scene.width, view.scene.height, WINDOW, 0):
            if view.area is not None and not view.area.intersects(shapely.box(*tile.window.bounds)):
                continue
            inside = classes[_within(points, tile.window)].tolist()
            totals[number, tile.window] = len(inside)
            for k in inside:
                by_class[k][number, tile.window] += 1

    of_all = [place for place, _ in totals.most_common(MAX_CARDS)]
    of_each = dict.fromkeys(counts.most_common(1)[0][0] for counts in by_class.values())
    worst = filter(None, chain.from_iterable(zip_longest(of_all, of_each)))
    cards = []
    size = 0
    for number, window in list(dict.fromkeys(worst))[:MAX_CARDS]:
        card = _card(views[number], images[number], window)
        size += len(card["image"]) + _BYTES_PER_NUMBER * sum(
            map(len, card["found"] + card["objects"])
        )
        if size > MAX_BYTES:
            break
        cards.append(card)
    return cards


def _card(view: View, image: Verdicts, window: Window) -> dict[str, Any]:
    with view.scene as scene:
        pixels = to_rgb(view.read(window).pixels)
    if view.area is not None:
        y, x = np.mgrid[window.slices] + 0.5
        pixels = np.where(shapely.intersects_xy(view.area, x, y)[..., None], pixels, pixels // 3)

    def rows(shapes: Shapes, *columns: np.ndarray) -> list[list[float]]:
        own = shapes.shift(-window.x, -window.y)
        corners = own.corners.reshape(-1, 8)[:, : 8 * (own.kind == "oriented")]
        table = np.column_stack([own.boxes.round(1), *columns, corners.round(1)])
        return table[_within(_centres(shapes, scene), window)].tolist()

    whole = (window.width, window.height) == (scene.width, scene.height)
    return {
        "name": scene.path.name + ("" if whole else f" at x {window.x}, y {window.y}"),
        "image": "data:image/jpeg;base64," + base64.b64encode(encode(pixels, ".jpg")).decode(),
        "found": rows(image.found, image.found.classes, image.found.scores, image.hit),
        "objects": rows(image.objects, image.objects.classes, image.found_at, image.found_at >= 0),
    }


def _centres(shapes: Shapes, scene: Scene) -> np.ndarray:
    return shapes.centres.clip(0, [scene.width - 1, scene.height - 1])


def _within(points: np.ndarray, window: Window) -> np.ndarray:
    offsets = points - [window.x, window.y]
    return ((offsets >= 0) & (offsets < [window.width, window.height])).all(axis=1)
