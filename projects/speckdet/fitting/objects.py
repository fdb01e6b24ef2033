"""The training objects, as the calls in a config's `data.fit` are given them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from speckdet.data.dataset import Sample
from speckdet.fitting.point_spacing import point_gaps, point_side
from speckdet.imagery.view import View
from speckdet.structures.kinds import Kind
from speckdet.structures.labels import Labels


@dataclass(frozen=True)
class TrainingObjects:
    #: (N, 2) widths and heights in the model's px. Points have the side of `point_side`.
    sides: np.ndarray
    #: (N,) class numbers, or one for all.
    classes: ArrayLike = 0
    #: How many images they are in.
    images: int = 1
    shape: Kind = "box"
    #: For points, how far some of them are from their nearest neighbours.
    gaps: np.ndarray | None = None

    @classmethod
    def of(cls, samples: Sequence[Sample], views: Sequence[View]) -> Self:
        by_image = [sample.labels.objects.scale(*view.zoom) for sample, view in zip(samples, views)]
        objects = Labels.join(by_image)
        gaps = None
        if objects.kind == "point":
            gaps = point_gaps(labels.centres for labels in by_image)
            sides = np.full((len(objects), 2), point_side(gaps))
        elif objects.kind == "oriented":  # Its own sides, with the more level one first.
            sides = objects.rotated[:, 2:4]
            sides = np.where(abs(objects.rotated[:, 4:]) <= 45, sides, sides[:, ::-1])
        else:
            sides = objects.sides
        return cls(sides, objects.classes, len(samples), objects.kind, gaps)

    def enlarged(self, zoom: float) -> Self:
        gaps = None if self.gaps is None else zoom * self.gaps
        return replace(self, sides=zoom * self.sides, gaps=gaps)

    def sides_by_class(self) -> list[np.ndarray]:
        classes = np.broadcast_to(self.classes, len(self.sides))
        return [self.sides[classes == number] for number in np.unique(classes)]
