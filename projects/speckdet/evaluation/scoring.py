"""The AI-TOD protocol: AP and AR by size, and optimal LRP. Points have AP and their best F1."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from speckdet.evaluation.curves import Matches
from speckdet.evaluation.matching import DETECTION_LIMITS, UNCAPPED, match
from speckdet.evaluation.points import match_points
from speckdet.evaluation.verdicts import Verdicts, judge
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import MATCH_DISTANCE, Kind
from speckdet.structures.labels import Labels
from speckdet.structures.sizes import AREA_RANGES
from speckdet.words import counted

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


class Ranking(NamedTuple):
    """The detections of one class that count, best first."""

    scores: np.ndarray
    ious: np.ndarray  # of each hit, and 0 for each false alarm
    objects: int  # how many the class has


@dataclass(frozen=True)
class Evaluation:
    classes: list[str]
    truth: Sequence[Labels]
    found: Sequence[Detections]
    matches: Matches
    shape: Kind
    match_distance: float
    #: In px²: the ground that is scored in each image.
    areas: Sequence[float]

    @cached_property
    def rankings(self) -> list[Ranking]:
        found = Detections.join(self.found)
        object_classes = Labels.join(self.truth).objects.classes
        rankings = []
        for k in range(len(self.classes)):
            rows = np.flatnonzero(self.matches.counted & (found.classes == k))
            rows = rows[np.argsort(-found.scores[rows], kind="stable")]
            objects = int((object_classes == k).sum())
            rankings.append(Ranking(found.scores[rows], self.matches.iou[rows], objects))
        return rankings

    @cached_property
    def operating_points(self) -> list[OperatingPoint]:
        return [optimal_lrp(ranking) for ranking in self.rankings]

    @cached_property
    def verdicts(self) -> Verdicts:
        return judge(self.truth, self.found, len(self.classes), self.match_distance)

    @cached_property
    def uncapped(self) -> Self:
        """Without the protocol's limit on detections; itself, where that cut none off.

        A threshold chosen under the limit would be one that hides all but 1,500 objects.
        """
        if self.shape == "point" or not any(map(_is_over_limit, self.found)):
            return self
        return replace(self, matches=match(self.truth, self.found, len(self.classes), UNCAPPED))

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
            for k, (name, point) in enumerate(zip(self.classes, self.operating_points))
        }
        about = {"shape": self.shape, "match_distance": self.match_distance}
        return {**about, "AP": percent(precision), "classes": classes}

    def _of_boxes(self) -> dict[str, Any]:
        precision = self.matches.precision
        recall = self.matches.recall
        sizes = list(enumerate(AREA_RANGES, start=1))
        lrp = np.array(self.operating_points).reshape(-1, 5)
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
                f"oLRP{suffix}": percent(lrp[:, i])
                for i, suffix in enumerate(["", "_loc", "_FP", "_FN"])
            },
            "classes": {
                name: {
                    "AP": percent(precision[:, :, k, 0]),
                    "AP50": percent(precision[0, :, k, 0]),
                    "oLRP": percent(point.lrp),
                    "threshold": point.score,
                }
                for k, (name, point) in enumerate(zip(self.classes, self.operating_points))
            },
        }


def score(
    truth: Sequence[Labels],
    found: Sequence[Detections],
    classes: Sequence[str],
    match_distance: float = MATCH_DISTANCE,
    areas: Sequence[float] = (),
) -> Evaluation:
    """`truth`, `found` and `areas` have one entry per image. Without `areas`, the images count as
    equally large. The detections are scored as the labels' shape.
    """
    shape = truth[0].kind if truth else "box"
    found = [detections.as_kind(shape) for detections in found]
    if shape == "point":
        matches = match_points(truth, found, len(classes), match_distance)
    else:
        _warn_if_dense(truth)
        matches = match(truth, found, len(classes))
    areas = areas or [1.0] * len(truth)
    return Evaluation(list(classes), truth, found, matches, shape, match_distance, areas)


def _is_over_limit(shapes: Labels | Detections) -> bool:
    limit = DETECTION_LIMITS[-1]
    return len(shapes) > limit and int(np.bincount(shapes.classes).max()) > limit


def _warn_if_dense(truth: Sequence[Labels]) -> None:
    limit = DETECTION_LIMITS[-1]
    if dense := sum(_is_over_limit(labels.objects) for labels in truth if len(labels) > limit):
        logger.warning(
            "In %s, one class has over %d objects. AP counts only that many detections, "
            "and the other objects as missed. The scores for counting have no such limit.",
            counted(dense, "image"),
            limit,
        )


def optimal_lrp(ranking: Ranking) -> OperatingPoint:
    scores, ious, objects = ranking
    if objects == 0:
        return OperatingPoint()
    if not ious.any():
        return OperatingPoint(lrp=1.0, false_negatives=1.0)
    hit = ious > 0
    tp = np.cumsum(hit)
    fp = np.cumsum(~hit)
    fn = objects - tp
    misplacement = np.cumsum(np.where(hit, 1 - ious, 0))
    errors = (misplacement / (1 - LRP_IOU) + fp + fn) / (tp + fp + fn)
    best = np.where(tp > 0, errors, np.inf).argmin()
    return OperatingPoint(
        errors[best],
        misplacement[best] / tp[best],
        fp[best] / (tp[best] + fp[best]),
        fn[best] / objects,
        scores[best],
    )


def percent(values: np.ndarray | float) -> float | None:
    """The mean of those that are defined."""
    defined = np.asarray(values)[~np.isnan(values)]
    return 100 * float(defined.mean()) if defined.size else None
