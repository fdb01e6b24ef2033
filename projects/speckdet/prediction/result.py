"""Detections as the output formats take them: one scene's, or those of several together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from speckdet.imagery.scene import Scene
from speckdet.prediction.rings import Ring, lonlat_rings, measures
from speckdet.structures.detections import Detections

_CHUNK = 10_000
#: The properties that hold several numbers, and a name for each of those in a table.
SPREAD = {
    "box": ("x0", "y0", "x1", "y1"),
    "point": ("x", "y"),
    "rotated_box": ("x", "y", "length_px", "width_px", "angle"),
}
#: The property from which each kind of shape can be made again.
GEOMETRY_KEYS = {"box": "box", "point": "point", "oriented": "rotated_box"}

Columns = dict[str, np.ndarray]


class SceneDetections(NamedTuple):
    scene: Scene
    found: Detections  # in its pixels
    #: Properties that all its detections have, where there are several parts.
    about: dict[str, Any] = {}  # noqa: RUF012


class Result(NamedTuple):
    parts: list[SceneDetections]
    classes: list[str]

    @property
    def counts(self) -> dict[str, int]:
        classes = np.concatenate([np.zeros(0, int), *(part.found.classes for part in self.parts)])
        return dict(zip(self.classes, np.bincount(classes, minlength=len(self.classes)).tolist()))

    def chunks(self, on_map: bool = True) -> Iterator[tuple[Columns, np.ndarray | None]]:
        """Runs of detections, at least one for each part: their properties by column, and their
        rings in longitude and latitude if they have any.
        """
        for scene, found, about in self.parts:
            for start in range(0, len(found) or 1, _CHUNK):
                chunk = found[start : start + _CHUNK]
                rings = lonlat_rings(chunk, scene) if on_map and scene.ground else None
                columns = {"class": np.array(self.classes, object)[chunk.classes]}
                columns["score"] = chunk.scores
                if chunk.kind == "oriented":
                    columns["box"] = chunk.boxes
                columns[GEOMETRY_KEYS[chunk.kind]] = chunk.geometry
                if chunk.kind == "oriented" and rings is not None:
                    columns |= measures(rings)
                columns |= {key: np.full(len(chunk), value, object) for key, value in about.items()}
                # A ten-billionth of a degree is a hundredth of a millimetre.
                yield columns, None if rings is None else rings.round(10)

    def rows(self, on_map: bool = True) -> Iterator[tuple[dict[str, Any], Ring | None]]:
        """Each detection's properties, and its ring if it has one."""
        for columns, rings in self.chunks(on_map):
            rows = (dict(zip(columns, row)) for row in zip(*(c.tolist() for c in columns.values())))
            yield from zip(
                rows, [None] * len(columns["score"]) if rings is None else rings.tolist()
            )


def spread(columns: Columns) -> Columns:
    """With one number in each cell."""
    table: Columns = {}
    for key, column in columns.items():
        table |= dict(zip(SPREAD[key], column.T)) if key in SPREAD else {key: column}
    return table
