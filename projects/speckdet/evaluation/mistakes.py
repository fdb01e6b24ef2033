"""What became of each detection and each object, at IoU 0.5."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from speckdet.evaluation.scoring import Evaluation
from speckdet.model_files.info import DEFAULT_THRESHOLD
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import MATCH_DISTANCE
from speckdet.structures.labels import Labels

#: F1 is nearly level around its best, where the count is often a tenth too low. So a count that is
#: off by some share takes this much of that share from a threshold's F1.
COUNT_WEIGHT = 0.25


class Verdicts(NamedTuple):
    """One image. Matching goes by falling score, so these hold at any threshold."""

    found: Detections  # those that count
    hit: np.ndarray  # per detection
    objects: Labels
    found_at: np.ndarray  # per object, the score of the detection that hit it; -1 if none did

    def false_alarms(self, thresholds: np.ndarray) -> Detections:
        return self.found[~self.hit & (self.found.scores >= thresholds[self.found.classes])]

    def misses(self, thresholds: np.ndarray) -> Labels:
        return self.objects[self.found_at < thresholds[self.objects.classes]]


def best_thresholds(evaluation: Evaluation) -> np.ndarray:
    """For each class, the score from which on it has a good F1 and about the right count."""
    found = Detections.join(evaluation.found)
    matches = evaluation.matches
    objects = Labels.join(evaluation.truth).objects.classes
    thresholds = []
    for k, count in enumerate(np.bincount(objects, minlength=len(evaluation.classes)).tolist()):
        own = matches.counted & (found.classes == k)
        thresholds.append(_best_cut(found.scores[own], matches.partner[own] >= 0, count))
    return np.array(thresholds, float)


def _best_cut(scores: np.ndarray, hits: np.ndarray, objects: int) -> float:
    """Halfway from the weakest detection that is best kept to the next. Any score between them
    does as well on these images, and the middle does best on others.
    """
    if not hits.any():
        return DEFAULT_THRESHOLD
    order = np.argsort(-scores)
    scores = np.append(scores[order], 0)
    reported = np.arange(1, len(order) + 1)
    f1 = 2 * hits[order].cumsum() / (reported + objects)
    merit = f1 * (1 - COUNT_WEIGHT * np.minimum(abs(reported - objects) / objects, 1))
    last = np.where(np.diff(scores) < 0, merit, -1).argmax()  # No threshold parts equal scores.
    return (scores[last] + scores[last + 1]) / 2


def verdicts(evaluation: Evaluation) -> Iterator[Verdicts]:
    first_detection = first_box = 0
    for labels, found in zip(evaluation.truth, evaluation.found):
        own = slice(first_detection, first_detection + len(found))
        counted = evaluation.matches.counted[own]
        partner = evaluation.matches.partner[own]
        hit = partner >= 0
        found_at = np.full(len(labels), -1.0)
        found_at[partner[hit] - first_box] = found.scores[hit]
        yield Verdicts(found[counted], hit[counted], labels.objects, found_at[~labels.ignored])
        first_detection = own.stop
        first_box = first_box + len(labels)


def confusion_matrix(
    images: Sequence[Verdicts], thresholds: np.ndarray, match_distance: float = MATCH_DISTANCE
) -> np.ndarray:
    """Rows are what was there and columns what was reported, each with the background last.

    A miss under a false alarm of another class is one confusion, not two mistakes.
    """
    background = len(thresholds)
    side = 3 * match_distance  # Its squares then have an IoU of 0.5.
    matrix = np.zeros((background + 1, background + 1), int)
    for image in images:
        alarms = image.false_alarms(thresholds)
        misses = image.misses(thresholds)
        hits = image.objects.classes[image.found_at >= thresholds[image.objects.classes]]
        np.add.at(matrix, (hits, hits), 1)
        truth = np.full(len(alarms), background)
        explained = np.zeros(len(misses), bool)
        if len(alarms) and len(misses):
            rows, columns, iou = misses.sized(side).overlaps(alarms.sized(side))
            likely = np.flatnonzero(
                (iou >= 0.5) & (misses.classes[rows] != alarms.classes[columns])
            )
            for pair in likely[np.argsort(-iou[likely])]:
                miss = rows[pair]
                alarm = columns[pair]
                if not explained[miss] and truth[alarm] == background:
                    explained[miss] = True
                    truth[alarm] = misses.classes[miss]
        np.add.at(matrix, (truth, alarms.classes), 1)
        np.add.at(matrix[:, background], misses.classes[~explained], 1)
    return matrix
