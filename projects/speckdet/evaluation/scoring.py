"""The AI-TOD protocol: AP and AR by size, and optimal LRP. Points have AP and their best F1."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from speckdet.evaluation.curves import Matches
from speckdet.evaluation.matching import DETECTION_LIMITS, match
from speckdet.evaluation.points import match_points
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import MATCH_DISTANCE, Kind
from speckdet.structures.labels import Labels
from speckdet.structures.sizes import AREA_RANGES

logger = logging.getLogger(__name__)
LRP_IOU = 0.5


class OperatingPoint(NamedTuple):
    """A class at the score with the least LRP error. Fractions; NaN where undefined."""

    lrp: float = np.nan
    localisation: float = np.nan
    false_positives: float = np.nan  # 1 - precision
    false_negatives: float = np.nan  # 1 - recall
    threshold: float = np.nan

    @property
    def score(self) -> float | None:
        return None if np.isnan(self.threshold) else float(self.threshold)


@dataclass(frozen=True)
class Evaluation:
    classes: list[str]
    truth: Sequence[Labels]
    found: Sequence[Detections]
    matches: Matches
    points: list[OperatingPoint]
    shape: Kind
    match_distance: float

    @property
    def metrics(self) -> dict[str, Any]:
        """In percent, and None where undefined. A class's `threshold` is a score."""
        return self._of_points() if self.shape == "point" else self._of_boxes()

    def _of_points(self) -> dict[str, Any]:
        precision = self.matches.precision
        # Where hits have no error of position, LRP is (FP + FN) / (TP + FP + FN).
        classes = {
            name: {
                "AP": percent(precision[:, :, k]),
                "best_F1": percent(2 * (1 - point.lrp) / (2 - point.lrp)),
                "threshold": point.score,
            }
            for k, (name, point) in enumerate(zip(self.classes, self.points))
        }
        about = {"shape": self.shape, "match_distance": self.match_distance}
        return {**about, "AP": percent(precision), "classes": classes}

    def _of_boxes(self) -> dict[str, Any]:
        precision, recall = self.matches.precision, self.matches.recall
        sizes = list(enumerate(AREA_RANGES, start=1))
        lrp = np.array(self.points).reshape(-1, 5)
        return {
            **({"shape": self.shape} if self.shape == "oriented" else {}),
            "AP": percent(precision[..., 0]),
            "AP50": percent(precision[0, ..., 0]),
            "AP75": percent(precision[5, ..., 0]),
            **{f"AP{size}": percent(precision[..., a]) for a, size in sizes},
            **{
                f"AR{limit}": percent(recall[..., 0, m]) for m, limit in enumerate(DETECTION_LIMITS)
            },
            **{f"AR{size}": percent(recall[..., a, -1]) for a, size in sizes},
            **{
                f"oLRP{part}": percent(lrp[:, i])
                for i, part in enumerate(["", "_loc", "_FP", "_FN"])
            },
            "classes": {
                name: {
                    "AP": percent(precision[:, :, k, 0]),
                    "AP50": percent(precision[0, :, k, 0]),
                    "oLRP": percent(point.lrp),
                    "threshold": point.score,
                }
                for k, (name, point) in enumerate(zip(self.classes, self.points))
            },
        }


def score(
    truth: Sequence[Labels],
    found: Sequence[Detections],
    classes: Sequence[str],
    match_distance: float = MATCH_DISTANCE,
) -> Evaluation:
    """`truth` and `found` have one entry per image. The detections are scored as the labels'
    shape.
    """
    shape = truth[0].kind if truth else "box"
    found = [own.as_kind(shape) for own in found]
    if shape == "point":
        matches = match_points(truth, found, len(classes), match_distance)
    else:
        _warn_if_dense(truth)
        matches = match(truth, found, len(classes))
    everything = Detections.join(found)
    objects = np.concatenate([np.zeros(0, int), *(own.classes[~own.ignored] for own in truth)])
    points = []
    for k, count in enumerate(np.bincount(objects, minlength=len(classes)).tolist()):
        own = matches.counted & (everything.classes == k)
        points.append(optimal_lrp(everything.scores[own], matches.iou[own], count))
    return Evaluation(list(classes), truth, found, matches, points, shape, match_distance)


def _warn_if_dense(truth: Sequence[Labels]) -> None:
    limit = DETECTION_LIMITS[-1]
    if dense := sum(
        len(t) > limit and np.bincount(t.objects.classes, minlength=1).max() > limit for t in truth
    ):
        logger.warning(
            "%d image(s) have over %d objects of one class. The protocol counts only that many "
            "detections, and the other objects as missed.",
            dense,
            limit,
        )


def optimal_lrp(scores: np.ndarray, ious: np.ndarray, objects: int) -> OperatingPoint:
    """One class's detections, with the IoU of each hit and 0 for each false alarm."""
    if objects == 0:
        return OperatingPoint()
    if not ious.any():
        return OperatingPoint(lrp=1.0, false_negatives=1.0)
    order = np.argsort(-scores, kind="stable")
    hit = ious[order] > 0
    tp = np.cumsum(hit)
    fp = np.cumsum(~hit)
    fn = objects - tp
    misplacement = np.cumsum(np.where(hit, 1 - ious[order], 0))
    errors = (misplacement / (1 - LRP_IOU) + fp + fn) / (tp + fp + fn)
    best = np.where(tp > 0, errors, np.inf).argmin()
    return OperatingPoint(
        errors[best],
        misplacement[best] / tp[best],
        fp[best] / (tp[best] + fp[best]),
        fn[best] / objects,
        scores[order[best]],
    )


def percent(values: np.ndarray | float) -> float | None:
    """The mean of those that are defined."""
    defined = np.asarray(values)[~np.isnan(values)]
    return 100 * float(defined.mean()) if defined.size else None
