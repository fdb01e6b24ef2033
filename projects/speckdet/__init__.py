"""Tiny object detection in satellite and aerial images.

    import speckdet

    print(speckdet.Detector.load("airplanes")("scene.tif"))  # one image, in memory

    speckdet.check("my-data")                                # as the commands of these names
    speckdet.train("my-data", "runs/mine")
    speckdet.evaluate("runs/mine", "my-data")
    speckdet.predict("runs/mine", "scenes/", "map")
    speckdet.Review("checked", ["scene.tif"], model="airplanes")  # a count with an interval

Progress and remarks go to the logger "speckdet". Whatever you can put right raises SpeckDetError.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from speckdet.errors import SpeckDetError

if TYPE_CHECKING:
    from speckdet.api.checking import check
    from speckdet.api.comparing import compare
    from speckdet.api.detector import Detector
    from speckdet.api.evaluating import evaluate
    from speckdet.api.findings import Findings
    from speckdet.api.predicting import predict
    from speckdet.api.training import train
    from speckdet.review.review import Review
    from speckdet.structures.detections import Detections

__version__ = "0.5.0"
__all__ = [
    "Detections",
    "Detector",
    "Findings",
    "Review",
    "SpeckDetError",
    "check",
    "compare",
    "evaluate",
    "predict",
    "train",
]

# Imported on first use, so that `speckdet --help` answers at once.
_HOMES = {
    "Detections": "structures.detections",
    "Detector": "api.detector",
    "Findings": "api.findings",
    "Review": "review.review",
    "check": "api.checking",
    "compare": "api.comparing",
    "evaluate": "api.evaluating",
    "predict": "api.predicting",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'speckdet' has no attribute {name!r}")
    return getattr(import_module(f"speckdet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
