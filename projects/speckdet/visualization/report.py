"""report.html: one offline page on what a model gets right and wrong."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from speckdet.evaluation.scoring import Evaluation, percent
from speckdet.evaluation.summary import summarize
from speckdet.evaluation.thresholds import best_thresholds
from speckdet.files import write_bytes
from speckdet.imagery.view import View
from speckdet.own_files import REPORT_NAME
from speckdet.structures.sizes import SIZE_NAMES
from speckdet.visualization.charts import line_chart
from speckdet.visualization.gallery import gallery

#: With more classes than this, the confusion matrix and the curves show the most frequent.
MAX_CLASSES_SHOWN = 40
_CURVES = {
    "Loss": lambda key: key.startswith("loss") or key == "total_loss",
    "Validation": lambda key: key in ("val/AP", "val/AP50", "val/APvt"),
    "Share of objects with a positive anchor": lambda key: "/covered/" in key,
    "Learning rate": lambda key: key == "lr",
}


def write_report(
    path: Path,
    title: str,
    evaluation: Evaluation | None,
    views: Sequence[View],
    history: Sequence[Mapping[str, float]] = (),
    thresholds: Sequence[float] | None = None,
    summary: Mapping[str, Any] | None = None,
) -> None:
    """`history` holds the lines of a run's metrics. A run without validation has only those.
    The model's `thresholds` are by default the best for this evaluation, as they are in training.
    `summary` is the evaluation's at those thresholds, if it has been made.
    """
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("speckdet.visualization", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["figure"] = lambda value: "–" if value is None else f"{value:z.1f}"
    templates.filters["grouped"] = "{:,}".format
    page = templates.get_template(REPORT_NAME).render(
        title=title,
        training=_training_charts(history),
        scores=evaluation and _scores(evaluation, views, thresholds, summary),
        sizes=SIZE_NAMES,
    )
    write_bytes(path, page.encode(errors="replace"))


def _training_charts(history: Sequence[Mapping[str, float]]) -> list[dict[str, Any]]:
    keys = list(dict.fromkeys(key for row in history for key in row))
    charts = []
    for title, belongs in _CURVES.items():
        lines = {}
        for key in filter(belongs, keys):
            name = key.rpartition("/")[2]
            points = [(row["iteration"] + 1, row[key]) for row in history if key in row]
            lines[SIZE_NAMES.get(name, name)] = np.array(points)
        if lines:
            charts.append(line_chart(title, "step", lines))
    return charts


def _scores(
    evaluation: Evaluation,
    views: Sequence[View],
    thresholds: Sequence[float] | None,
    summary: Mapping[str, Any] | None,
) -> dict[str, Any]:
    cuts = best_thresholds(evaluation).tolist() if thresholds is None else list(thresholds)
    summary = summary or summarize(evaluation, cuts)
    uncapped = evaluation.uncapped
    matrix = np.array(summary["confusion"]["matrix"])
    objects = matrix[:-1].sum(axis=1)
    rows = [
        {
            **summary["classes"][name],
            "name": name,
            "objects": objects[k],
            "lrp": [percent(value) for value in uncapped.operating_points[k][:4]],
            "cut": cuts[k],
        }
        for k, name in enumerate(evaluation.classes)
    ]
    shown = sorted(np.argsort(-objects, kind="stable")[:MAX_CLASSES_SHOWN].tolist())
    names = [summary["confusion"]["names"][k] for k in [*shown, -1]]
    return {
        "metrics": summary,
        "shape": evaluation.shape,
        "uncapped": uncapped.metrics,
        "dense": uncapped is not evaluation,
        "images": len(views),
        "objects": objects.sum(),
        "rows": rows,
        "curves": _precision_charts(evaluation, [k for k in shown if objects[k]]),
        "confusion": list(zip(names, matrix[np.ix_([*shown, -1], [*shown, -1])].tolist())),
        "gallery": {
            "thresholds": cuts,
            "classes": evaluation.classes,
            "shape": evaluation.shape,
            "cards": gallery(views, evaluation.verdicts, cuts),
        },
    }


def _precision_charts(evaluation: Evaluation, classes: Sequence[int]) -> list[dict[str, Any]]:
    if evaluation.shape == "point":
        rules = {0: f"within {evaluation.match_distance:g} px"}
    else:
        rules = {0: "at IoU 0.5", 5: "at IoU 0.75"}
    charts = []
    for iou_number, rule in rules.items():
        precision = 100 * evaluation.matches.precision[iou_number, :, :, 0]
        lines = {
            evaluation.classes[k]: np.column_stack([np.arange(101), precision[:, k]])
            for k in classes
        }
        charts.append(line_chart(f"Precision {rule}", "recall", lines, top=100))
    return charts
