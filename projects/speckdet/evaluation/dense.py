"""Scenes with more objects than the protocol's limit on detections."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from speckdet.boxes import centres
from speckdet.data.dataset import Labels
from speckdet.detections import Detections
from speckdet.evaluation.matching import DETECTION_LIMITS
from speckdet.evaluation.mistakes import Verdicts, verdicts
from speckdet.evaluation.scoring import Evaluation, score

#: The other half of the limit is room for false alarms.
MAX_OBJECTS = DETECTION_LIMITS[-1] // 2


def without_limit(evaluation: Evaluation) -> Evaluation:
    """Scored again with dense images cut into parts, in which the limit no longer bites.

    A threshold chosen under the limit would be one that hides all but 1,500 objects.
    """
    images = zip(evaluation.truth, evaluation.found)
    parts = [part for labels, found in images for part in _halve(labels, found)]
    if len(parts) == len(evaluation.truth):
        return evaluation
    return score([labels for labels, _ in parts], [found for _, found in parts], evaluation.classes)


def whole_verdicts(evaluation: Evaluation, uncapped: Evaluation) -> Iterator[Verdicts]:
    """For each image of `evaluation`, the joined verdicts of its parts in `without_limit`'s."""
    stream = verdicts(uncapped)
    for labels, found in zip(evaluation.truth, evaluation.found):
        detections, hit, objects, found_at = zip(*islice(stream, len(list(_halve(labels, found)))))
        columns = zip(*((part.boxes, part.classes, part.ignored, part.areas) for part in objects))
        joined = Labels(*map(np.concatenate, columns))
        yield Verdicts(Detections.join(detections), np.hstack(hit), joined, np.hstack(found_at))


def _halve(labels: Labels, found: Detections) -> Iterator[tuple[Labels, Detections]]:
    points = centres(labels.objects.boxes)
    if len(points) <= MAX_OBJECTS or not np.ptp(points, axis=0).any():
        yield labels, found
        return
    # Through the widest gap near the middle, so that few objects part from their detections.
    axis = np.ptp(points, axis=0).argmax()
    values = np.unique(points[:, axis])
    values = values[len(values) // 4 : len(values) - len(values) // 4]
    gap = np.diff(values).argmax()
    cut = values[gap : gap + 2].mean()
    before, found_before = (centres(boxes)[:, axis] < cut for boxes in (labels.boxes, found.boxes))
    yield from _halve(labels[before | labels.ignored], found[found_before])
    yield from _halve(labels[~before | labels.ignored], found[~found_before])
