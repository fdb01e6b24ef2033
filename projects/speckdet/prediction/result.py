"""One scene's detections, as the output formats take them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from speckdet.imagery.scene import Scene
from speckdet.prediction.rings import lonlat_rings
from speckdet.structures.detections import Detections

_CHUNK = 10_000


class Result(NamedTuple):
    scene: Scene
    classes: list[str]
    found: Detections

    @property
    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.found.classes, minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist()))

    def rows(self) -> Iterator[tuple[dict[str, Any], list | None]]:
        """Each detection's properties, and its ring in longitude and latitude if it has one."""
        for start in range(0, len(self.found), _CHUNK):
            part = self.found[start : start + _CHUNK]
            rings = [None] * len(part)
            if self.scene.ground:
                # A ten-billionth of a degree is a hundredth of a millimetre.
                rings = lonlat_rings(part, self.scene).round(10).tolist()
            for k, score, box, ring in zip(
                part.classes, part.scores.tolist(), part.boxes.tolist(), rings
            ):
                yield {"class": self.classes[k], "score": score, "box": box}, ring
