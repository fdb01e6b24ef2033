"""Scenes with more objects than the protocol's limit on detections."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from speckdet.evaluation.matching import DETECTION_LIMITS
from speckdet.evaluation.mistakes import Verdicts, verdicts
from speckdet.evaluation.scoring import Evaluation, score
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels

#: The other half of the limit is room for false alarms.
MAX_OBJECTS = DETECTION_LIMITS[-1] // 2


class Uncapped(NamedTuple):
    evaluation: Evaluation  # of the parts
    parts: list[int]  # how many each image was cut into

    def verdicts(self) -> Iterator[Verdicts]:
        """One per whole image."""
        stream = verdicts(self.evaluation)
        for count in self.parts:
            found, hit, objects, found_at = zip(*islice(stream, count))
            yield Verdicts(
                Detections.join(found), np.hstack(hit), Labels.join(objects), np.hstack(found_at)
            )


def without_limit(evaluation: Evaluation) -> Uncapped:
    """Scored again with dense images cut into parts, in which the limit no longer bites.

    A threshold chosen under the limit would be one that hides all but 1,500 objects.
    """
    if evaluation.shape == "point":  # They have none.
        return Uncapped(evaluation, [1] * len(evaluation.truth))
    images = [list(_halve(*image)) for image in zip(evaluation.truth, evaluation.found)]
    if any(len(parts) > 1 for parts in images):
        truth, found = zip(*chain.from_iterable(images))
        evaluation = score(truth, found, evaluation.classes)
    return Uncapped(evaluation, [len(parts) for parts in images])


def _halve(labels: Labels, found: Detections) -> Iterator[tuple[Labels, Detections]]:
    points = labels.objects.centres
    if len(points) <= MAX_OBJECTS or not np.ptp(points, axis=0).any():
        yield labels, found
        return
    # Through the widest gap near the middle, so that few objects part from their detections.
    axis = np.ptp(points, axis=0).argmax()
    values = np.unique(points[:, axis])
    values = values[len(values) // 4 : len(values) - len(values) // 4]
    gap = np.diff(values).argmax()
    cut = values[gap : gap + 2].mean()
    before, found_before = (shapes.centres[:, axis] < cut for shapes in (labels, found))
    yield from _halve(labels[before | labels.ignored], found[found_before])
    yield from _halve(labels[~before | labels.ignored], found[~found_before])
