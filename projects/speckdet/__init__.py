"""Tiny object detection in satellite and aerial images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from speckdet.errors import SpeckDetError

if TYPE_CHECKING:
    from speckdet.inference.detector import Detector
    from speckdet.structures.detections import Detections

__version__ = "0.3.0"
__all__ = ["Detections", "Detector", "SpeckDetError"]

# Imported on first use, so that `speckdet --help` doesn't wait for torch.
_HOMES = {"Detections": "speckdet.structures.detections", "Detector": "speckdet.inference.detector"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'speckdet' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
