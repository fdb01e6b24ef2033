"""The report's gallery: the windows with the most mistakes, with their pixels and boxes."""

import base64
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from speckdet.data.dataset import Sample
from speckdet.evaluation.mistakes import Verdicts
from speckdet.imagery.raster import FileRaster, Window
from speckdet.imagery.scaling import Scaling
from speckdet.inference.reading import Options
from speckdet.inference.tiling import plan_tiles
from speckdet.structures.shapes import centres
from speckdet.visualization.drawing import encode, to_rgb

#: Larger images are cut into windows of at most this side, so that every card has true pixels.
WINDOW = 832
MAX_CARDS = 60
MAX_BYTES = 11 * 2**20
_BYTES_PER_BOX = 45


def gallery(
    samples: Sequence[Sample],
    images: Sequence[Verdicts],
    thresholds: np.ndarray,
    scaling: Scaling,
    options: Options,
) -> list[dict[str, Any]]:
    """The worst windows of all and the worst of each class, by turns, as many as fit."""
    totals: Counter[tuple[int, Window]] = Counter()
    by_class: dict[int, Counter[tuple[int, Window]]] = defaultdict(Counter)
    for number, (sample, image) in enumerate(zip(samples, images)):
        alarms, misses = image.false_alarms(thresholds), image.misses(thresholds)
        boxes, classes = (
            np.vstack([alarms.boxes, misses.boxes]),
            np.hstack([alarms.classes, misses.classes]),
        )
        points = centres(boxes).clip(0, [sample.image.width - 1, sample.image.height - 1])
        for tile in plan_tiles(sample.image.width, sample.image.height, WINDOW, 0):
            inside = classes[_within(points, tile.window)].tolist()
            totals[number, tile.window] = len(inside)
            for k in inside:
                by_class[k][number, tile.window] += 1

    of_all = [place for place, _ in totals.most_common(MAX_CARDS)]
    of_each = dict.fromkeys(counts.most_common(1)[0][0] for counts in by_class.values())
    worst = filter(None, chain.from_iterable(zip_longest(of_all, of_each)))
    cards, size = [], 0
    for number, window in list(dict.fromkeys(worst))[:MAX_CARDS]:
        card = _card(samples[number], images[number], window, scaling, options)
        size += len(card["image"]) + _BYTES_PER_BOX * (len(card["found"]) + len(card["objects"]))
        if size > MAX_BYTES:
            break
        cards.append(card)
    return cards


def _card(
    sample: Sample, image: Verdicts, window: Window, scaling: Scaling, options: Options
) -> dict[str, Any]:
    with FileRaster(sample.path) as raster:
        patch = raster.read(window, scaling.select(raster, options.bands))
    pixels = to_rgb(scaling.apply(patch, options.value_scale or 1))

    def rows(boxes: np.ndarray, *columns: np.ndarray) -> list[list[float]]:
        points = centres(boxes).clip(0, [raster.width - 1, raster.height - 1])
        table = np.column_stack([(boxes - [window.x, window.y] * 2).round(1), *columns])
        return table[_within(points, window)].tolist()

    whole = (window.width, window.height) == (raster.width, raster.height)
    return {
        "name": sample.path.name + ("" if whole else f" at x {window.x}, y {window.y}"),
        "image": "data:image/jpeg;base64," + base64.b64encode(encode(pixels, ".jpg")).decode(),
        "found": rows(image.found.boxes, image.found.classes, image.found.scores, image.hit),
        "objects": rows(image.objects.boxes, image.objects.classes, image.found_at),
    }


def _within(points: np.ndarray, window: Window) -> np.ndarray:
    offsets = points - [window.x, window.y]
    return ((offsets >= 0) & (offsets < [window.width, window.height])).all(axis=1)
