"""Run a model over a split, and score it."""

import logging
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from speckdet.data.classes import class_key
from speckdet.data.dataset import Sample, area_of, sample_views
from speckdet.errors import SpeckDetError
from speckdet.evaluation.scoring import Evaluation, score
from speckdet.evaluation.summary import summarize
from speckdet.imagery.view import View
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.machine import from_all_processes, place_in_group
from speckdet.progress import track
from speckdet.structures.kinds import KIND_NAMES, Kind

logger = logging.getLogger(__name__)


def run_and_score(
    runner: Runner,
    samples: Sequence[Sample],
    classes: Sequence[str],
    task: str = "Scoring",
    options: Options | None = None,
    views: Sequence[View] = (),
) -> Evaluation:
    """`classes` are the data's, and `views` the samples' if they have been made.

    Above the threshold of `options`, the detections are those that `predict` reports. Several
    processes share the images, and all get the result.
    """
    renumber = _class_numbers(runner.classes, classes)
    _require_known(runner.classes, renumber, samples, classes)
    _check_shapes(runner.info.shape, samples[0].truth.kind)
    rank, world = place_in_group()
    options = options or Options()
    views = views or sample_views(samples, runner.info.input_spec, options)
    share = views[len(views) * rank // world : len(views) * (rank + 1) // world]
    found = []
    for detections in track(runner.stream(share, options, keep_weak=True), task, len(share)):
        # Rounded as they will be written, so that scoring the written file gives the same figures.
        detections = detections.rounded().with_fields(classes=renumber[detections.classes])
        found.append(detections[detections.classes >= 0])
    return score(
        [sample.truth for sample in samples],
        list(chain.from_iterable(from_all_processes(found))),
        classes,
        samples[0].match_distance,
        [area_of(sample).area for sample in samples],
    )


def _check_shapes(of_model: Kind, of_labels: Kind) -> None:
    if of_model == of_labels:
        return
    if of_model == "point":
        raise SpeckDetError(
            f"This model finds points, which are no {KIND_NAMES[of_labels]}. Leave out --shape."
        )
    logger.info("The model's %s are scored as %s.", KIND_NAMES[of_model], KIND_NAMES[of_labels])


def _class_numbers(known: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """The data's number for each of the model's classes, by name; -1 if the data lacks it.

    One class with no name is a model's only class.
    """
    if len(known) == len(classes) == 1 and {known[0], classes[0]} & {"object", "0"}:
        return np.zeros(1, int)
    numbers = {class_key(name): number for number, name in enumerate(classes)}
    return np.array([numbers.get(class_key(name), -1) for name in known])


def _require_known(
    known: Sequence[str], renumber: np.ndarray, samples: Sequence[Sample], classes: Sequence[str]
) -> None:
    present = np.unique(np.concatenate([sample.truth.objects.classes for sample in samples]))
    if unknown := [classes[number] for number in present if number not in renumber]:
        raise SpeckDetError(
            f"The data at {samples[0].path.parent} has objects labelled "
            f"{', '.join(unknown)}, but the model knows {', '.join(known)}. Classes are matched by "
            "name: rename them in the labels, score only some with --classes, or train on this "
            "data."
        )


def thresholds_for(
    runner: Runner, classes: Sequence[str], threshold: float | None = None
) -> list[float]:
    """The model's own, for each of the data's classes."""
    by_number = dict(zip(_class_numbers(runner.classes, classes), runner.thresholds(threshold)))
    return [by_number.get(number, 1.0) for number in range(len(classes))]


def with_counts(
    evaluation: Evaluation,
    runner: Runner,
    classes: Sequence[str],
    threshold: float | None = None,
) -> dict[str, Any]:
    """Its metrics, and the scores at the model's thresholds. `classes` are the data's."""
    return summarize(evaluation, thresholds_for(runner, classes, threshold))
