"""COCO results."""

import json
from pathlib import Path

from speckdet.prediction.result import Result
from speckdet.structures.coco import coco_results


def write(path: Path, result: Result) -> None:
    ids = range(1, len(result.classes) + 1)
    rows = [
        row for part in result.parts for row in coco_results(part.found, part.scene.path.stem, ids)
    ]
    path.write_text(json.dumps(rows) + "\n")
