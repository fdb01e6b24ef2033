"""A run's metrics.json, which has one JSON object on each line."""

import json
from contextlib import suppress
from pathlib import Path

METRICS_NAME = "metrics.json"


def read_metrics(folder: Path) -> list[dict[str, float]]:
    path = folder / METRICS_NAME
    rows = []
    if not path.exists():
        return []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):  # A killed run may leave half a line.
            rows.append(json.loads(line))
    return rows
