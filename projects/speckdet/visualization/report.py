"""report.html: one offline page on what a model gets right and wrong."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from speckdet.evaluation.dense import without_limit
from speckdet.evaluation.mistakes import best_thresholds, confusion_matrix
from speckdet.evaluation.scoring import Evaluation, percent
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
    corruptions: Sequence[Mapping[str, Any]] = (),
    thresholds: Sequence[float] | None = None,
) -> None:
    """`history` holds the lines of a run's metrics. A run without validation has only those.
    The model's `thresholds` are by default the best for this evaluation, as they are in training.
    """
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("speckdet.visualization", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["figure"] = lambda value: "–" if value is None else f"{value:.1f}"
    page = templates.get_template(REPORT_NAME).render(
        title=title,
        training=_training_charts(history),
        scores=evaluation and _scores(evaluation, views, thresholds),
        corruptions=corruptions,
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
    evaluation: Evaluation, views: Sequence[View], own: Sequence[float] | None
) -> dict[str, Any]:
    cut = without_limit(evaluation)
    images = list(cut.verdicts())
    uncapped = cut.evaluation
    thresholds = best_thresholds(uncapped) if own is None else np.array(own)
    matrix = confusion_matrix(images, thresholds, evaluation.match_distance)
    metrics = evaluation.metrics
    precision = evaluation.matches.precision
    are_points = evaluation.shape == "point"
    objects = matrix.sum(axis=1)
    reported = matrix.sum(axis=0)

    rows = []
    for k, name in enumerate(evaluation.classes):
        hits = matrix[k, k]
        rows.append(
            {
                **metrics["classes"][name],
                "name": name,
                "objects": objects[k],
                "by_size": [percent(precision[:, :, k, a]) for a in range(1, precision.shape[3])],
                "parts": [percent(part) for part in uncapped.points[k][:4]],
                "cut": thresholds[k],
                "precision": 100 * hits / reported[k] if reported[k] else None,
                "recall": 100 * hits / objects[k] if objects[k] else None,
                "f1": 200 * hits / (objects[k] + reported[k]) if objects[k] else None,
                "counts": [hits, reported[k] - hits, objects[k] - hits],
                "count_error": 100 * (reported[k] / objects[k] - 1) if objects[k] else None,
            }
        )
    shown = sorted(np.argsort(-objects[:-1], kind="stable")[:MAX_CLASSES_SHOWN].tolist())
    names = [evaluation.classes[k] for k in shown]
    within = {0: f"within {evaluation.match_distance:g} px"}
    rules = within if are_points else {0: "at IoU 0.5", 5: "at IoU 0.75"}
    curves = [
        line_chart(
            f"Precision {rule}",
            "recall",
            {
                name: np.column_stack([np.arange(101), 100 * precision[t, :, k, 0]])
                for k, name in zip(shown, names)
                if objects[k]
            },
            top=100,
        )
        for t, rule in rules.items()
    ]
    return {
        "metrics": metrics,
        "shape": evaluation.shape,
        "uncapped": uncapped.metrics,
        "dense": uncapped is not evaluation,
        "images": len(views),
        "objects": objects[:-1].sum(),
        "rows": rows,
        "curves": curves,
        "confusion": list(
            zip([*names, "background"], matrix[np.ix_([*shown, -1], [*shown, -1])].tolist())
        ),
        "gallery": {
            "thresholds": thresholds.tolist(),
            "classes": evaluation.classes,
            "shape": evaluation.shape,
            "cards": gallery(views, images, thresholds),
        },
    }
