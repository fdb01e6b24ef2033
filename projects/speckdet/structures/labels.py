"""What is really in an image."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from speckdet.structures.kinds import Kind
from speckdet.structures.shapes import Shapes

#: The class of an ignored region that covers every class.
ANY_CLASS = -1


class Labels(Shapes):
    """The objects and the ignored regions of one image. Among points, regions keep their size.

    Attributes:
        classes: (N,) int64, indices into the class names, or ANY_CLASS. 0 by default.
        ignored: (N,) bool: crowds and difficult objects, which count neither for nor against.
        stated_areas: (N,) float64, which decide the size class: the file's figure, else the
            shape's own area.
    """

    classes: np.ndarray
    ignored: np.ndarray
    stated_areas: np.ndarray

    def __init__(
        self,
        boxes: ArrayLike = (),
        classes: ArrayLike = 0,
        ignored: ArrayLike = False,
        stated_areas: ArrayLike = np.nan,
        **fields: ArrayLike,
    ):
        super().__init__(boxes, **fields)
        self.classes = np.full(len(self), classes, np.int64)
        self.ignored = np.full(len(self), ignored, bool)
        self.stated_areas = np.where(np.isnan(stated_areas), self.areas, stated_areas)

    @property
    def objects(self) -> Self:
        return self[~self.ignored]

    def as_kind(self, kind: Kind) -> Self:
        other = super().as_kind(kind)
        if kind == "point" != self.kind:
            return other._moved_to(np.where(self.ignored[:, None], self.boxes, other.boxes))
        return other
