"""Detections as the output formats take them: one scene's, or those of several together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from speckdet.imagery.scene import Scene
from speckdet.prediction.rings import Ring, lonlat_rings
from speckdet.structures.detections import Detections

_CHUNK = 10_000


class Part(NamedTuple):
    scene: Scene
    found: Detections  # in its pixels
    #: Properties that all its detections have, where there are several parts.
    about: dict[str, Any] = {}  # noqa: RUF012


class Result(NamedTuple):
    parts: list[Part]
    classes: list[str]

    @property
    def counts(self) -> dict[str, int]:
        classes = np.concatenate([np.zeros(0, int), *(part.found.classes for part in self.parts)])
        return dict(zip(self.classes, np.bincount(classes, minlength=len(self.classes)).tolist()))

    def rows(self, with_rings: bool = True) -> Iterator[tuple[dict[str, Any], Ring | None]]:
        """Each detection's properties, and its ring in longitude and latitude if it has one."""
        for scene, found, about in self.parts:
            for start in range(0, len(found), _CHUNK):
                chunk = found[start : start + _CHUNK]
                # A ten-billionth of a degree is a hundredth of a millimetre.
                mapped = with_rings and scene.ground
                rings = (
                    lonlat_rings(chunk, scene).round(10).tolist() if mapped else [None] * len(chunk)
                )
                columns = chunk.classes.tolist(), chunk.scores.tolist(), chunk.boxes.tolist()
                for k, score, box, ring in zip(*columns, rings):
                    yield {"class": self.classes[k], "score": score, "box": box, **about}, ring
