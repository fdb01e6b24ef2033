"""Several detectors on the same ground: a column for each, and a row for each window."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from speckdet.evaluation.verdicts import Verdicts, in_image
from speckdet.imagery.scene import Window
from speckdet.imagery.view import View
from speckdet.structures.shapes import Shapes
from speckdet.visualization.drawing import BLUE, GREEN, GREY, RED, Layer, legend, picture, sheet
from speckdet.visualization.windows import in_window, window_pixels, windows_of

ROWS = 4
#: In px: the largest window, and the side up to which it is enlarged.
_WINDOW = 416
_PANEL = 832


class Marks(NamedTuple):
    """What is drawn of one detector. Each shape has the field `image`."""

    hits: Shapes
    false_alarms: Shapes
    misses: Shapes


def marks_of(verdicts: Verdicts, thresholds: Sequence[float]) -> Marks:
    hits = verdicts.found[verdicts.found.fields["hit"]].above(thresholds)
    return Marks(hits, verdicts.false_alarms(thresholds), verdicts.misses(thresholds))


def side_by_side(views: Sequence[View], detectors: Mapping[str, Marks]) -> np.ndarray:
    """Of the windows where the detectors' numbers of mistakes differ most, in anyone's favour."""
    panels = []
    for number, window in _telling_windows(views, list(detectors.values())):
        view = views[number]
        pixels = window_pixels(view, window)
        for name, marks in detectors.items():
            hits, alarms, misses = _shown(marks, number, view, window)
            layers = [
                Layer("hits", GREEN, hits),
                Layer("false alarms", BLUE, alarms),
                Layer("misses", RED, misses),
            ]
            panel = picture(pixels, layers, side=_PANEL)
            title = legend([(name, (255, 255, 255)), (view.scene.path.name, GREY)], panel.shape[1])
            panels.append(np.vstack([title, panel]))
    return sheet(panels, len(detectors))


def _telling_windows(views: Sequence[View], detectors: Sequence[Marks]) -> list[tuple[int, Window]]:
    """Where they differ equally, those with the most objects come first."""
    merits = {}
    for number, view in enumerate(views):
        for window in windows_of(view, _WINDOW):
            shown = [_shown(marks, number, view, window) for marks in detectors]
            mistakes = [len(marks.false_alarms) + len(marks.misses) for marks in shown]
            objects = len(shown[0].hits) + len(shown[0].misses)
            merits[number, window] = max(mistakes) - min(mistakes), objects
    return sorted(merits, key=merits.__getitem__, reverse=True)[:ROWS]


def _shown(marks: Marks, number: int, view: View, window: Window) -> Marks:
    return Marks(*(in_window(in_image(shapes, number), view, window) for shapes in marks))
