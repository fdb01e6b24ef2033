"""What became of each detection and each object, at IoU 0.5 and with no limit on detections."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np

from speckdet.evaluation.curves import image_numbers
from speckdet.evaluation.matching import COUNTING, match
from speckdet.evaluation.points import match_points
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels
from speckdet.structures.shapes import Shapes

S = TypeVar("S", bound=Shapes)


class Verdicts(NamedTuple):
    """Of all images. Matching goes by falling score, so these hold at any threshold.

    Attributes:
        found: The detections that count, with the fields `image`, a number that rises, and `hit`.
        objects: With the fields `image` and `found_at`: the score of the detection that hit each,
            or -1 if none did.
    """

    found: Detections
    objects: Labels

    def hits(self, thresholds: Sequence[float]) -> Labels:
        return self.objects[self.is_found(thresholds)]

    def misses(self, thresholds: Sequence[float]) -> Labels:
        return self.objects[~self.is_found(thresholds)]

    def false_alarms(self, thresholds: Sequence[float]) -> Detections:
        return self.found[~self.found.fields["hit"]].above(thresholds)

    def is_found(self, thresholds: Sequence[float]) -> np.ndarray:
        return self.objects.fields["found_at"] >= np.asarray(thresholds)[self.objects.classes]

    def of_image(self, number: int) -> Self:
        return self._replace(
            found=in_image(self.found, number), objects=in_image(self.objects, number)
        )


def judge(
    truth: Sequence[Labels], found: Sequence[Detections], num_classes: int, match_distance: float
) -> Verdicts:
    labels = Labels.join(truth)
    if labels.kind == "point":
        matches = match_points(truth, found, num_classes, match_distance)
    else:
        matches = match(truth, found, num_classes, COUNTING)
    hit = matches.partner >= 0
    detections = Detections.join(found).as_kind(labels.kind)
    detections = detections.with_fields(image=image_numbers(found), hit=hit)
    found_at = np.full(len(labels), -1.0)
    found_at[matches.partner[hit]] = detections.rounded().scores[hit]
    labels = labels.with_fields(image=image_numbers(truth), found_at=found_at)
    return Verdicts(detections[matches.counted], labels.objects)


def image_rows(shapes: Shapes, number: int) -> slice:
    """Where an image's shapes are, among those of `Verdicts`."""
    return slice(*np.searchsorted(shapes.fields["image"], [number, number + 1]))


def in_image(shapes: S, number: int) -> S:
    return shapes[image_rows(shapes, number)]
