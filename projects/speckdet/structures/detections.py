"""What a model found in an image."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from speckdet.structures.shapes import Shapes


class Detections(Shapes):
    """What a model found in one image.

    Attributes:
        boxes, kind, centres, rotated: The shapes, in pixels. See `Shapes`.
        scores: (N,) float64, from 0 to 1.
        classes: (N,) int64, indices into the model's class names.
    """

    scores: np.ndarray
    classes: np.ndarray

    def __init__(
        self,
        boxes: ArrayLike = (),
        scores: ArrayLike = (),
        classes: ArrayLike = (),
        **fields: ArrayLike,
    ):
        scores = np.asarray(scores, np.float64)
        classes = np.asarray(classes, np.int64)
        super().__init__(boxes, scores=scores, classes=classes, **fields)

    @classmethod
    def from_instances(cls, instances: Any) -> Self:
        """From the `Instances` that a Detectron2 model returns, with their `pred_` columns."""
        instances = instances.to("cpu")
        fields = {
            name.removeprefix("pred_"): column.numpy()
            for name, column in instances.get_fields().items()
            if name.startswith("pred_") and getattr(column, "ndim", 0) in (1, 2)
        }
        rows = fields.pop("points") if "points" in fields else instances.pred_boxes.tensor.numpy()
        return cls(rows, instances.scores.numpy(), **fields)

    def rounded(self) -> Self:
        """To the precision at which they are written."""
        return self.round(3).with_fields(scores=self.scores.round(6))

    def above(self, thresholds: Sequence[float]) -> Self:
        """Those that score at least their own class's threshold."""
        # Thresholds are rounded scores, and the detection that set one has to pass it.
        return self[self.scores.round(6) >= np.asarray(thresholds)[self.classes]]
