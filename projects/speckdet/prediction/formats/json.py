"""Boxes in pixels, for an image that is no map."""

import json
from pathlib import Path

from speckdet.prediction.result import Result


def write(path: Path, result: Result) -> None:
    scene, detections = result.scene, [properties for properties, _ in result.rows()]
    image = {"image": scene.path.name, "width": scene.width, "height": scene.height}
    path.write_text(json.dumps({**image, "counts": result.counts, "detections": detections}) + "\n")
