"""What a trained model carries beside its weights."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from speckdet.errors import SpeckDetError
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.view import InputSpec
from speckdet.structures.kinds import KIND_NAMES, Kind

DEFAULT_THRESHOLD = 0.5
FLIPS = ("horizontal", "vertical", "transpose")


@dataclass(frozen=True)
class ModelInfo:
    architecture: dict[str, Any]
    classes: list[str]
    scaling: Scaling
    #: Per class, the score from which on it did best on validation data.
    thresholds: list[float]
    #: Metres per pixel in training, if every image had a resolution.
    resolution: float | None
    #: The side in px that 99.9 % of the training objects stay within. It sets the tiles' overlap.
    largest_side: float
    #: The fingerprint of the training images and labels.
    trained_on: str
    #: Whether each axis was resampled to the resolution. Before format 2, none was.
    square_pixels: bool = True
    #: A short digest of each training image, also of the models that it was fine-tuned from.
    #: Before format 2, they were not kept.
    training_images: list[str] | None = None
    #: "BGR" for a model that takes its first and third channels swapped.
    channel_order: str = "RGB"
    #: A factor on every image, after any resampling: `data.zoom`, or what a mapper did to them.
    zoom: float = 1.0
    #: What it finds. For points, `largest_side` is the size that it learned them at.
    shape: Kind = "box"
    #: Those of `FLIPS` that it learned from. Where that is unknown, the imagery may have an up.
    flips: list[str] = field(default_factory=lambda: ["horizontal"])

    @property
    def input_spec(self) -> InputSpec:
        return InputSpec(self.scaling, self.resolution, self.square_pixels, self.zoom)

    @property
    def span(self) -> float:
        """In its own px: how much of an image it must see to judge an object. What a point marks
        may be much larger than the square that it was learned as.
        """
        return self.largest_side * (3 if self.shape == "point" else 1)

    @property
    def point_gap(self) -> float:
        """In its own px: how far apart its NMS keeps two points of a row."""
        iou = self.architecture.get("nms_threshold", 0.5)
        return self.largest_side * (1 - iou) / (1 + iou)

    @classmethod
    def from_header(cls, header: dict[str, Any], path: Path) -> Self:
        try:
            older: dict[str, Any] = {"square_pixels": False}
            if header["architecture"].get("backbone", {}).get("symmetric"):
                older["flips"] = list(FLIPS)  # Only imagery without an up got such filters.
            info = cls(**{**older, **header, "scaling": Scaling(**header["scaling"])})
            if not set(info.flips) <= set(FLIPS):
                raise ValueError(f"{info.flips} are no flips")
            if len(info.thresholds) != len(info.classes):
                raise ValueError("one threshold per class is needed")
            if info.shape not in KIND_NAMES:
                raise ValueError(f"{info.shape} is no shape")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise SpeckDetError(
                f"{path}: its header is damaged ({error}). Copy it again."
            ) from error
        return info
