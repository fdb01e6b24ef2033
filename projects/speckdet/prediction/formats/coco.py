"""COCO results."""

import json
from pathlib import Path

from speckdet.evaluation.coco_results import coco_results
from speckdet.prediction.result import Result


def write(path: Path, result: Result) -> None:
    ids = range(1, len(result.classes) + 1)
    path.write_text(json.dumps(coco_results(result.found, result.scene.path.stem, ids)) + "\n")
