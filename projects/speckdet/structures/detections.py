"""The one type that carries detections."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Detections:
    """What a model found in one image.

    Attributes:
        boxes: (N, 4) float64, x0, y0, x1, y1 in pixels; the first pixel spans 0 to 1.
        scores: (N,) float64, from 0 to 1.
        classes: (N,) int64, indices into the model's class names.
    """

    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    scores: np.ndarray = field(default_factory=lambda: np.zeros(0))
    classes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: np.ndarray | slice) -> Self:
        return type(self)(self.boxes[index], self.scores[index], self.classes[index])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        parts = [cls(), *parts]
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.classes for part in parts]),
        )

    @classmethod
    def from_instances(cls, instances: Any) -> Self:
        """Convert the `Instances` that a Detectron2 model returns."""
        instances = instances.to("cpu")
        return cls(
            instances.pred_boxes.tensor.double().numpy(),
            instances.scores.double().numpy(),
            instances.pred_classes.numpy(),
        )

    def rounded(self) -> Self:
        """To the precision at which they are written."""
        return type(self)(self.boxes.round(3), self.scores.round(6), self.classes)

    def above(self, thresholds: Sequence[float]) -> Self:
        """Those that score at least their own class's threshold."""
        # Thresholds are rounded scores, and the detection that set one has to pass it.
        return self[self.scores.round(6) >= np.asarray(thresholds)[self.classes]]
