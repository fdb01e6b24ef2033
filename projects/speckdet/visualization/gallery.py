"""The report's gallery: the windows with the most mistakes, with their pixels and boxes."""

import base64
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from speckdet.evaluation.verdicts import Verdicts, in_image
from speckdet.imagery.scene import Window
from speckdet.imagery.view import View
from speckdet.structures.shapes import Shapes
from speckdet.visualization.drawing import encode
from speckdet.visualization.windows import in_window, window_pixels, windows_of

#: Larger images are cut into windows of at most this side, so that every card has true pixels.
WINDOW = 832
MAX_CARDS = 60
MAX_BYTES = 11 * 2**20
_BYTES_PER_NUMBER = 7


def gallery(
    views: Sequence[View], verdicts: Verdicts, thresholds: Sequence[float]
) -> list[dict[str, Any]]:
    """The worst windows of all and the worst of each class, by turns, as many as fit."""
    totals: Counter[tuple[int, Window]] = Counter()
    by_class: dict[int, Counter[tuple[int, Window]]] = defaultdict(Counter)
    all_alarms = verdicts.false_alarms(thresholds)
    all_misses = verdicts.misses(thresholds)
    for number, view in enumerate(views):
        alarms = in_image(all_alarms, number)
        misses = in_image(all_misses, number)
        for window in windows_of(view, WINDOW):
            classes = [in_window(shapes, view, window).classes for shapes in (alarms, misses)]
            totals[number, window] = sum(map(len, classes))
            for k in chain.from_iterable(classes):
                by_class[k][number, window] += 1

    of_all = [place for place, _ in totals.most_common(MAX_CARDS)]
    of_each = dict.fromkeys(counts.most_common(1)[0][0] for counts in by_class.values())
    worst = filter(None, chain.from_iterable(zip_longest(of_all, of_each)))
    cards = []
    size = 0
    for number, window in list(dict.fromkeys(worst))[:MAX_CARDS]:
        card = _card(views[number], verdicts.of_image(number), window)
        size += len(card["image"]) + _BYTES_PER_NUMBER * sum(
            map(len, card["found"] + card["objects"])
        )
        if size > MAX_BYTES:
            break
        cards.append(card)
    return cards


def _card(view: View, verdicts: Verdicts, window: Window) -> dict[str, Any]:
    found = in_window(verdicts.found, view, window)
    objects = in_window(verdicts.objects, view, window)
    found_at = objects.fields["found_at"]
    name = view.scene.path.name
    if (window.width, window.height) != (view.scene.width, view.scene.height):
        name += f" at x {window.x}, y {window.y}"
    jpeg = encode(window_pixels(view, window), ".jpg")
    return {
        "name": name,
        "image": "data:image/jpeg;base64," + base64.b64encode(jpeg).decode(),
        "found": _rows(found, found.classes, found.scores, found.fields["hit"]),
        "objects": _rows(objects, objects.classes, found_at, found_at >= 0),
    }


def _rows(shapes: Shapes, *columns: np.ndarray) -> list[list[float]]:
    """As gallery.js reads them."""
    corners = [shapes.corners.reshape(-1, 8).round(1)] if shapes.kind == "oriented" else []
    return np.column_stack([shapes.boxes.round(1), *columns, *corners]).tolist()
