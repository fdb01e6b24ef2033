"""All that `eval` says of a model at its thresholds, for the terminal, the report and JSON."""

from collections.abc import Sequence
from typing import Any

from speckdet.evaluation.counting import count_figures, count_scores
from speckdet.evaluation.intervals import Outcomes, caution, intervals, objects_needed
from speckdet.evaluation.mistakes import confusion_matrix, mistakes_by_kind
from speckdet.evaluation.scoring import Evaluation, percent
from speckdet.structures.sizes import AREA_RANGES


def summarize(evaluation: Evaluation, thresholds: Sequence[float]) -> dict[str, Any]:
    """The protocol's metrics, and the scores for counting. docs/scoring.md lists the keys."""
    verdicts = evaluation.verdicts
    distance = evaluation.match_distance
    outcomes = Outcomes.of(verdicts, thresholds, evaluation.areas)
    tally = outcomes.tally()
    metrics = evaluation.metrics
    for k, row in enumerate(metrics["classes"].values()):
        class_tally = outcomes.tally(k)
        row |= _ap_by_size(evaluation, k)
        row |= count_figures(*class_tally.sum(axis=0).tolist())
        row["intervals"] = intervals(class_tally)
    return {
        "caution": caution(tally),
        "objects_needed": objects_needed(tally),
        **metrics,
        **count_scores(evaluation.truth, evaluation.found, thresholds, distance),
        "intervals": intervals(tally),
        "mistakes": mistakes_by_kind(verdicts, thresholds, distance),
        "confusion": {
            "names": [*evaluation.classes, "background"],
            "matrix": confusion_matrix(verdicts, thresholds, distance).tolist(),
        },
    }


def caution_for(evaluation: Evaluation, thresholds: Sequence[float]) -> str | None:
    """The summary's `caution` alone: what to say first, if the score rests on too little."""
    return caution(Outcomes.of(evaluation.verdicts, thresholds, evaluation.areas).tally())


def _ap_by_size(evaluation: Evaluation, class_number: int) -> dict[str, float | None]:
    if evaluation.shape == "point":
        return {}
    precision = evaluation.matches.precision[:, :, class_number]
    return {f"AP{size}": percent(precision[..., a]) for a, size in enumerate(AREA_RANGES, start=1)}
