"""Several runs as the rows of one table. Runs that differ only in their seed share a row."""

import json
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from speckdet.model_files.run_record import CIRCUMSTANCES, flat_settings

BOX_COLUMNS = ("AP", "AP50", "AP75", "APvt", "APt", "APs", "APm", "oLRP", "F1", "count_error")
POINT_COLUMNS = ("AP", "precision", "recall", "F1", "count_error", "position_error")


class ScoredRun(NamedTuple):
    model: str
    record: dict[str, Any] | None
    scores: dict[str, Any]
    #: Where its own blocks came from. Two files may give one name to different code.
    config_file: str | None = None


def recipe_of(model: str, record: dict[str, Any] | None) -> str:
    """Equal for runs that differ only in their seed. A model with no record is like no other."""
    if record is None:
        return model
    recipe = {
        key: value
        for key, value in flat_settings(record["config"]).items()
        if key not in CIRCUMSTANCES and key != "train.seed"
    }
    return json.dumps([recipe, record["data"]], sort_keys=True)


def table_rows(runs: Sequence[ScoredRun]) -> list[dict[str, Any]]:
    """Each has its `name`, its `runs`, and the `mean` and `deviation` of each score over them."""
    groups: dict[tuple[str, str | None], list[ScoredRun]] = {}
    for run in runs:
        groups.setdefault((recipe_of(run.model, run.record), run.config_file), []).append(run)
    columns = POINT_COLUMNS if runs[0].scores.get("shape") == "point" else BOX_COLUMNS
    names = _row_names([[run.model for run in group] for group in groups.values()])
    rows = []
    for name, group in zip(names, groups.values()):
        values = {key: [run.scores[key] for run in group] for key in columns}
        rows.append(
            {
                "name": name,
                "runs": [run.model for run in group],
                "mean": {key: _mean(values[key]) for key in columns},
                "deviation": {key: _deviation(values[key]) for key in columns},
            }
        )
    return rows


def cautions_for(runs: Sequence[ScoredRun]) -> list[str]:
    """What has to stand beside the table."""
    cautions = [run.scores["caution"] for run in runs if run.scores["caution"]]
    precisions = sorted({run.scores["about"]["precision"] for run in runs})
    if len(precisions) > 1:
        cautions.append(
            f"Each model ran as it does in use, here in {' and '.join(precisions)}. For one "
            "precision, pass --float32."
        )
    return list(dict.fromkeys(cautions))


def _mean(values: Sequence[Any]) -> float | None:
    return None if None in values else statistics.fmean(values)


def _deviation(values: Sequence[Any]) -> float | None:
    """The sample's standard deviation, with n - 1."""
    return None if None in values or len(values) < 2 else statistics.stdev(values)


def _row_names(groups: Sequence[Sequence[str]]) -> list[str]:
    """A row's path without the seed, and without the folder that all lie in: "runs/base-seed0" and
    "runs/base-seed1" give "base". Where that doesn't tell the rows apart, they list their runs.
    """
    first = Path(groups[0][0])
    paths = [[Path(model) for model in group] for group in groups]
    for folder in first.parents:
        if all(folder in path.parents for group in paths for path in group):
            paths = [[path.relative_to(folder) for path in group] for group in paths]
            break
    runs = [[path.as_posix() for path in group] for group in paths]
    names = [_common_name(group) for group in runs]
    return [
        name if name and names.count(name) == 1 else ", ".join(group)
        for name, group in zip(names, runs)
    ]


def _common_name(runs: Sequence[str]) -> str:
    """Empty if they differ in more than the number at their end."""
    if len(runs) == 1:
        return runs[0]
    names = {re.sub(r"[-_/]?(seed|\bs)?[-_=]?\d+$", "", run) for run in runs}
    return names.pop() if len(names) == 1 else ""
