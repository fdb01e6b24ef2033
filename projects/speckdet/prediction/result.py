"""Detections as the output formats take them: one scene's, or those of several together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from speckdet.imagery.scene import Scene
from speckdet.prediction.provenance import Provenance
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
#: Some detections' properties, and their rings in longitude and latitude if they have any.
Chunk = tuple[Columns, np.ndarray | None]
Row = tuple[dict[str, Any], Ring | None]


class SceneDetections(NamedTuple):
    scene: Scene
    found: Detections  # in its pixels
    #: Properties that all its detections have, where there are several parts.
    about: dict[str, Any] = {}  # noqa: RUF012

    def chunks(self, classes: list[str], on_map: bool = True) -> Iterator[Chunk]:
        """At least one, though it may be empty."""
        for start in range(0, len(self.found) or 1, _CHUNK):
            found = self.found[start : start + _CHUNK]
            rings = lonlat_rings(found, self.scene) if on_map and self.scene.ground else None
            columns = {"class": np.array(classes, object)[found.classes], "score": found.scores}
            if found.kind == "oriented":
                columns["box"] = found.boxes
            columns[GEOMETRY_KEYS[found.kind]] = found.geometry
            if rings is not None and found.kind != "point":
                columns |= measures(rings)
            if found.kind == "box":  # Its sides follow the image, and not the object.
                columns.pop("heading", None)
            if "zone" in found.fields:
                columns["zone"] = found.fields["zone"]
            columns |= {key: np.full(len(found), cell, object) for key, cell in self.about.items()}
            # A ten-billionth of a degree is a hundredth of a millimetre.
            yield columns, None if rings is None else rings.round(10)

    def rows(self, classes: list[str], on_map: bool = True) -> Iterator[Row]:
        """Each detection's properties, and its ring if it has one."""
        for columns, rings in self.chunks(classes, on_map):
            cells = zip(*(column.tolist() for column in columns.values()))
            rows = [dict(zip(columns, row)) for row in cells]
            yield from zip(rows, [None] * len(rows) if rings is None else rings.tolist())


class Result(NamedTuple):
    parts: list[SceneDetections]
    classes: list[str]
    provenance: Provenance
    #: Then it has no counts over all of its parts.
    has_several_visits: bool = False

    @property
    def counts(self) -> dict[str, int] | None:
        if self.has_several_visits:
            return None
        return counts_of(Detections.join([part.found for part in self.parts]), self.classes)

    def chunks(self) -> Iterator[Chunk]:
        for part in self.parts:
            yield from part.chunks(self.classes)

    def rows(self, on_map: bool = True) -> Iterator[Row]:
        for part in self.parts:
            yield from part.rows(self.classes, on_map)


def counts_of(found: Detections, classes: list[str]) -> dict[str, int]:
    return dict(zip(classes, np.bincount(found.classes, minlength=len(classes)).tolist()))


def spread(columns: Columns) -> Columns:
    """With one number in each cell."""
    table: Columns = {}
    for key, column in columns.items():
        table |= dict(zip(SPREAD[key], column.T)) if key in SPREAD else {key: column}
    return table
