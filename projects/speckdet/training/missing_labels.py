"""Noticing objects that have no labels, before a run has learned them as background.

A model that has just begun to find the labelled objects finds their like as well. A hundred steps
later it may know the labelled ones by heart, so it is asked early.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from speckdet.data.dataset import Sample, area_of
from speckdet.evaluation.scoring import Evaluation
from speckdet.loading.cutting import point_in_area
from speckdet.training.prepare_data import TrainingData

logger = logging.getLogger(__name__)

#: So many images are searched. Large ones share so many pairs of windows of this side, in px.
_IMAGES = 8
_WINDOW_PAIRS = 4
_WINDOW_SIDE = 512
#: A model that gives most labelled objects a lower score can't tell yet.
_LEAST_SCORE = 0.3
#: It takes so many objects without a label, and so many for each labelled one.
_LEAST_UNLABELLED = 10
_LEAST_RATIO = 0.75
#: And so many for each labelled one that are as sure as the best quarter of those. A young model's
#: false alarms seldom are.
_LEAST_SUREST = 0.15
#: A detection with this much IoU has found an object, however loosely.
_LOOSE_IOU = 0.2


class Unlabelled(NamedTuple):
    """Detections that touch no label, and are as sure as those of half the labelled objects."""

    #: For each image, (N, 2) their centres, the surest first.
    centres: list[np.ndarray]
    #: How many labelled objects the images have.
    labelled: int


def ground_to_search(data: TrainingData) -> list[Sample]:
    """Some training images. Of a large one, windows on its objects and as many anywhere."""
    occupied = [row for row, sample in enumerate(data.train) if len(sample.labels.objects)]
    rows = occupied[:: math.ceil(len(occupied) / _IMAGES)]
    pairs = math.ceil(_WINDOW_PAIRS / len(rows))
    rng = np.random.default_rng(0)
    samples = []
    for row in rows:
        sample = data.train[row]
        if area_of(sample).area > 4 * pairs * _WINDOW_SIDE**2:
            on_objects = rng.choice(sample.labels.objects.centres, pairs)
            view = replace(data.views[row], area=area_of(sample))
            anywhere = [point_in_area(view, rng) for _ in range(pairs)]
            centres = shapely.multipoints([*on_objects, *anywhere])
            sample = sample.within(centres.buffer(_WINDOW_SIDE / 2, cap_style="square"))
        samples.append(sample)
    return samples


def unlabelled_objects(evaluation: Evaluation) -> Unlabelled | None:
    """None if they are few enough to be false alarms. Classes play no part: an object with the
    wrong class has a label.
    """
    label_scores = []
    strays = []
    for labels, found in zip(evaluation.truth, evaluation.found):
        side = evaluation.match_distance
        rows, columns, iou = labels.sized(side).overlaps(found.sized(side))
        scores = np.zeros(len(labels))
        np.maximum.at(scores, rows, found.scores[columns] * (iou > _LOOSE_IOU))
        label_scores += scores[~labels.ignored].tolist()
        strays.append(found[np.setdiff1d(np.arange(len(found)), columns)])
    sure, surest = np.percentile(label_scores, [50, 75])
    strays = [found[found.scores >= sure] for found in strays]
    count = sum(map(len, strays))
    if sure < _LEAST_SCORE or count < max(_LEAST_UNLABELLED, _LEAST_RATIO * len(label_scores)):
        return None
    if sum((found.scores >= surest).sum() for found in strays) < _LEAST_SUREST * len(label_scores):
        return None
    centres = [found.centres[np.argsort(-found.scores)] for found in strays]
    return Unlabelled(centres, len(label_scores))


def warn_of(unlabelled: Unlabelled, samples: Sequence[Sample]) -> None:
    counts = [len(centres) for centres in unlabelled.centres]
    worst = int(np.argmax(counts))
    logger.warning(
        "The training ground seems to be only partly labelled. Beside %d labelled objects, the "
        "model is as sure of %d that have no label, such as in %s at the pixels %s. If those are "
        "objects, this run learns them as background, and its model counts too few. Then label "
        "them, or draw the part that you labelled and pass it with --aoi, and train again.",
        unlabelled.labelled,
        sum(counts),
        samples[worst].path.name,
        ", ".join(f"({x:.0f}, {y:.0f})" for x, y in unlabelled.centres[worst][:3]),
    )
