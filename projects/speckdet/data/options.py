"""What the user settles, where a data set's labels leave it open."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """
    Attributes:
        format: The labels to read, if there are several kinds.
        class_field: The field or column that holds the class, or "none".
        aoi: A vector file. Only the ground inside its polygons is used.
        unlabelled: Whether images without a label file are "empty", or to "skip".
        ask: Stop if most images have no label file, and `unlabelled` doesn't say why.
    """

    format: str | None = None
    class_field: str | None = None
    aoi: str | Path | None = None
    unlabelled: str | None = None
    ask: bool = True
