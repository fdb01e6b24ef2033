"""Shapes in pixels, for an image that is no map."""

import json
from pathlib import Path

from speckdet.prediction.result import Result


def write(path: Path, result: Result) -> None:
    scene = result.parts[0].scene
    detections = [row for row, _ in result.rows(on_map=False)]
    image = {"image": scene.path.name, "width": scene.width, "height": scene.height}
    document = {
        **({} if result.parts[0].about else image),
        "counts": result.counts,
        "made_by": result.provenance._asdict(),
        "detections": detections,
    }
    path.write_text(json.dumps(document) + "\n")
