"""COCO results."""

import json
from pathlib import Path

from speckdet.prediction.result import Result
from speckdet.structures.coco import coco_results


def write(path: Path, result: Result) -> None:
    made_by = [result.provenance.for_table(name) for name in result.classes]
    ids = range(1, len(result.classes) + 1)
    # The format is a bare list, so each row has to say what made it.
    rows = [
        row | made_by[row["category_id"] - 1]
        for part in result.parts
        for row in coco_results(part.found, part.scene.path.stem, ids)
    ]
    path.write_text(json.dumps(rows) + "\n")
