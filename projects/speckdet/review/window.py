"""A window as a person sees it, and the objects that they hand back for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import ArrayLike

from speckdet.api.findings import Findings
from speckdet.counting.windows import Bounds
from speckdet.data.discovery.review_record import Entry, Purpose, State
from speckdet.errors import SpeckDetError, did_you_mean
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import KIND_NAMES, Kind
from speckdet.words import counted

#: Far more than fit into a window.
_MOST_OBJECTS = 10_000
_COLUMNS: dict[Kind, list[str]] = {
    "box": ["x0", "y0", "x1", "y1"],
    "oriented": ["x", "y", "length", "width", "angle"],
    "point": ["x", "y"],
}


class StaleWindowError(SpeckDetError):
    """The window has been changed elsewhere, such as in another tab."""


@dataclass(frozen=True)
class ReviewWindow:
    """A small part of a scene. All coordinates are in that scene's pixels.

    Attributes:
        id: Its number among all the review's windows.
        revision: How often it has been submitted, skipped or taken back.
        scene, visit: Their places in the review's lists.
        source: The scene's path or URL.
        bounds: x0, y0, x1, y1. An object belongs to the window that holds its centre.
        area: The part of it that counts, or None if all of it does.
        proposals: What the model found there.
        labels: What was submitted, if it is done.
        state: "open", "done" or "skipped".
        purpose: "count" if it was drawn at random, "teach" if it was chosen for teaching, and
            otherwise "picked".
        object_side: That of a usual object.
    """

    id: int
    revision: int
    scene: int
    visit: int
    source: Path | str
    bounds: Bounds
    area: shapely.Geometry | None
    proposals: Findings
    labels: Findings | None
    state: State
    purpose: Purpose
    object_side: float


def as_objects(
    geometry: ArrayLike, names: Sequence[str] | None, classes: list[str], shape: Kind
) -> Detections:
    """What a person hands in, with a score of 1."""
    columns = _COLUMNS[shape]
    try:
        rows = np.asarray(geometry, np.float64)
    except (TypeError, ValueError, OverflowError):
        rows = np.array(np.nan)
    if not rows.size:
        rows = np.zeros((0, len(columns)))
    if rows.shape[1:] != (len(columns),) or not (abs(rows) < 1e9).all():
        raise SpeckDetError(
            f"This review is of {KIND_NAMES[shape]}. Pass a row of {', '.join(columns)} for each."
        )
    if len(rows) > _MOST_OBJECTS:
        raise SpeckDetError(f"A window takes at most {_MOST_OBJECTS:,} objects, not {len(rows):,}.")
    if names is None and (len(classes) == 1 or not len(rows)):
        names = classes[:1] * len(rows)
    if names is None or isinstance(names, str) or len(names) != len(rows):
        raise SpeckDetError(
            f"Pass a list of {counted(len(rows), 'class name')}, one for each object."
        )
    for name in names:
        if name not in classes:
            raise SpeckDetError(
                f"This review has no class {name!r}. It has: {', '.join(classes)}."
                f"{did_you_mean(str(name), classes)}"
            )
    objects = Detections(rows, np.ones(len(rows)), list(map(classes.index, names))).rounded()
    if shape != "point" and not objects.areas.all():
        row = rows[objects.areas.argmin()].tolist()
        raise SpeckDetError(f"The box {row} has no area. Pass {', '.join(columns)}.")
    return objects


def objects_of(entry: Entry, classes: list[str], shape: Kind) -> Detections:
    rows = np.reshape(entry.geometry, (-1, len(_COLUMNS[shape])))
    return Detections(rows, np.ones(len(rows)), list(map(classes.index, entry.names)))
