"""What a person's corrections say about a model's scores.

Each window was proposed before the model learned from it, so the corrections are validation. But
the windows are chosen to be hard, so their share of mistakes is not that of the whole ground. The
chance that a candidate is real, given its score and those of the others in its window, does carry
over: the windows are chosen by just those.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speckdet.data.discovery.review_record import Entry, Verdict
from speckdet.structures.detections import Detections

#: Before any correction: what a score's logit, a constant and its company add to the logit of its
#: chance, and how far off each may be.
_PRIOR = np.array([2.5, 0.0, 0.0])
_PRIOR_SPREAD = np.array([0.75, 1.0, 0.5])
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
    """Each method takes candidates, and the (N,) numbers of their `windows`."""

    #: (classes, 3): the factors of each one's regression.
    curves: np.ndarray
    #: (classes,): how many objects there are for each that has a candidate.
    objects_per_hit: np.ndarray

    def chances(self, found: Detections, windows: np.ndarray) -> np.ndarray:
        """(N,) that each is a real object."""
        return _sigmoid((_features(found.scores, windows) * self.curves[found.classes]).sum(axis=1))

    def counts(self, found: Detections, windows: np.ndarray) -> np.ndarray:
        """(classes,) how many objects to expect on the ground that has these candidates."""
        hits = np.bincount(found.classes, self.chances(found, windows), len(self.curves))
        return hits * self.objects_per_hit

    def agreement(
        self, found: Detections, windows: np.ndarray, thresholds: Sequence[float]
    ) -> float:
        """The F1 to expect on that ground, from 0 to 1."""
        is_reported = found.scores >= np.array(thresholds)[found.classes]
        total = is_reported.sum() + self.counts(found, windows).sum()
        return float(2 * self.chances(found, windows)[is_reported].sum() / max(total, 1))

    def even_scores(self) -> np.ndarray:
        """(classes,) the score at which a lone candidate is as likely real as not."""
        slopes, offsets, for_company = self.curves.T
        return _sigmoid(-(offsets + for_company * _company(0)) / slopes)


def calibrate(entries: Sequence[Entry], classes: Sequence[str]) -> Calibration:
    """By logistic regression. `entries` are the finished windows."""
    judged = [entry for entry in entries if entry.verdicts is not None]
    rows = [
        (window, verdict.class_number, verdict.score, verdict.is_real)
        for window, entry in enumerate(judged)
        for verdict in entry.verdicts or ()
    ]
    windows, numbers, scores, is_real = np.reshape(rows, (-1, 4)).T
    features = _features(scores, windows.astype(int))
    curves = []
    objects_per_hit = []
    for number, name in enumerate(classes):
        is_ours = numbers == number
        curves.append(_fit_curve(features[is_ours], is_real[is_ours]))
        objects = sum(entry.names.count(name) for entry in judged)
        hits = is_real[is_ours].sum()
        objects_per_hit.append((objects + _PRIOR_OBJECTS) / (hits + _PRIOR_OBJECTS))
    return Calibration(np.array(curves), np.array(objects_per_hit))


def _fit_curve(features: np.ndarray, is_real: np.ndarray) -> np.ndarray:
    """Each step uses the greatest curvature that the loss can have, so none overshoots."""
    curvature = features.T @ features / 4 + np.diag(_PRIOR_SPREAD**-2)
    curve = _PRIOR.copy()
    for _ in range(200):
        errors = _sigmoid(features @ curve) - is_real
        gradient = features.T @ errors + (curve - _PRIOR) / _PRIOR_SPREAD**2
        curve -= np.linalg.solve(curvature, gradient)
    curve[0] = max(curve[0], 0.5)  # A higher score never means a lower chance.
    return curve


def _features(scores: np.ndarray, windows: np.ndarray) -> np.ndarray:
    scores = scores.clip(0.01, 0.99)
    others = np.bincount(windows, scores**3)[windows] - scores**3
    return np.column_stack([np.log(scores / (1 - scores)), np.ones(len(scores)), _company(others)])


def _company(others: np.ndarray | float) -> np.ndarray:
    """From the summed cubes of the other scores in a window. Objects stand together."""
    return np.log(2 * others + 0.3)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))
