"""What a person's corrections say about a model's scores.

Each window was proposed before the model learned from it, so the corrections are validation. But
the windows are chosen to be hard, so their share of mistakes is not that of the whole ground. The
chance that a candidate with some score is real does carry over.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speckdet.data.discovery.review_record import Entry, Verdict
from speckdet.structures.detections import Detections

#: Before any correction: the slope and the offset from a score's logit to that of its chance, and
#: how far off each may be.
_PRIOR = np.array([2.5, 0.0])
_PRIOR_SPREAD = np.array([0.75, 1.0])
#: In windows. Older ones were proposed by a weaker model, and count less.
_LEAST_HALF_LIFE = 8
#: It takes about so many objects for their share of misses to be believed.
_PRIOR_OBJECTS = 20


def verdicts(
    candidates: Detections, thresholds: Sequence[float], objects: Detections, object_side: float
) -> list[Verdict]:
    """Best first, each candidate takes the nearest free object of its class that it lies on. So a
    box that the person only adjusted was right.
    """
    reach = np.maximum(objects.sized(1.5 * object_side).sides.max(axis=1) / 2, 3)
    is_free = np.ones(len(objects), bool)
    result = []
    for row in np.argsort(-candidates.scores).tolist():
        number = int(candidates.classes[row])
        score = float(candidates.scores[row])
        distances = np.linalg.norm(objects.centres - candidates.centres[row], axis=1)
        near = np.flatnonzero(is_free & (objects.classes == number) & (distances <= reach))
        if len(near):
            is_free[near[distances[near].argmin()]] = False
        result.append(Verdict(number, score, score >= thresholds[number], bool(len(near))))
    return result


class Calibration(NamedTuple):
    #: (classes, 2): the slope and the offset of each.
    curves: np.ndarray
    #: (classes,): how many objects there are for each that has a candidate.
    objects_per_hit: np.ndarray

    def chances(self, found: Detections) -> np.ndarray:
        """(N,) that each is a real object."""
        return _sigmoid((_features(found.scores) * self.curves[found.classes]).sum(axis=1))

    def counts(self, found: Detections) -> np.ndarray:
        """(classes,) how many objects to expect on the ground that has these candidates."""
        hits = np.bincount(found.classes, self.chances(found), len(self.curves))
        return hits * self.objects_per_hit

    def even_scores(self) -> np.ndarray:
        """(classes,) the score at which a candidate is as likely real as not."""
        slopes, offsets = self.curves.T
        return _sigmoid(-offsets / slopes)

    def agreement(self, found: Detections, thresholds: Sequence[float]) -> float:
        """The F1 to expect on that ground, from 0 to 1."""
        reported = found.above(thresholds)
        total = len(reported) + self.counts(found).sum()
        return float(2 * self.chances(reported).sum() / max(total, 1))


def calibrate(entries: Sequence[Entry], classes: Sequence[str]) -> Calibration:
    """By logistic regression. `entries` are the finished windows, oldest first."""
    judged = [entry for entry in entries if entry.verdicts is not None]
    half_life = max(_LEAST_HALF_LIFE, len(judged) / 3)
    weights = 0.5 ** (np.arange(len(judged))[::-1] / half_life)
    curves = []
    objects_per_hit = []
    for number, name in enumerate(classes):
        rows = [
            (verdict.score, verdict.is_real, weight)
            for entry, weight in zip(judged, weights)
            for verdict in entry.verdicts or ()
            if verdict.class_number == number
        ]
        scores, is_real, row_weights = np.reshape(rows, (-1, 3)).T
        curves.append(_fit_curve(scores, is_real, row_weights))
        objects = weights @ [entry.names.count(name) for entry in judged]
        hits = row_weights @ is_real
        objects_per_hit.append((objects + _PRIOR_OBJECTS) / (hits + _PRIOR_OBJECTS))
    return Calibration(np.array(curves), np.array(objects_per_hit))


def _fit_curve(scores: np.ndarray, is_real: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each step uses the greatest curvature that the loss can have, so none overshoots."""
    features = _features(scores)
    curvature = features.T @ (features * weights[:, None]) / 4 + np.diag(_PRIOR_SPREAD**-2)
    curve = _PRIOR.copy()
    for _ in range(200):
        errors = weights * (_sigmoid(features @ curve) - is_real)
        gradient = features.T @ errors + (curve - _PRIOR) / _PRIOR_SPREAD**2
        curve -= np.linalg.solve(curvature, gradient)
    curve[0] = max(curve[0], 0.5)  # A higher score never means a lower chance.
    return curve


def _features(scores: np.ndarray) -> np.ndarray:
    scores = scores.clip(0.01, 0.99)
    return np.column_stack([np.log(scores / (1 - scores)), np.ones(len(scores))])


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))
