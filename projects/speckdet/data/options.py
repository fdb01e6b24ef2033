"""What the user settles, where a data set's labels leave it open."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from speckdet.errors import SpeckDetError
from speckdet.structures.kinds import KIND_NAMES, Kind


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """
    Attributes:
        format: The labels to read, if there are several kinds.
        class_field: The field or column that holds the class, or "none".
        aoi: A vector file. Only the ground inside its polygons is used.
        unlabelled: Whether images without a label file are "empty", or to "skip".
        shape: "box", "oriented" or "point". By default the labels decide.
        model_shape: That of the model that they are for. It holds wherever the labels allow it.
        match_distance: In px: how near a detection has to be to a labelled point.
        ask: Stop if most images have no labels, and `unlabelled` doesn't say why.
    """

    format: str | None = None
    class_field: str | None = None
    aoi: str | Path | None = None
    unlabelled: str | None = None
    shape: Kind | None = None
    model_shape: Kind | None = None
    match_distance: float | None = None
    ask: bool = True

    def for_scoring(self) -> Self:
        """Whoever gives a match distance for a score means points."""
        return replace(self, shape=self.shape or ("point" if self.match_distance else None))

    def __post_init__(self) -> None:
        if self.unlabelled not in (None, "empty", "skip"):
            raise SpeckDetError(f"unlabelled is {self.unlabelled!r}. Set it to empty or skip.")
        if self.shape not in (None, *KIND_NAMES):
            raise SpeckDetError(f"shape is {self.shape!r}. Set it to box, oriented or point.")
        distance = self.match_distance
        if distance is not None and not (isinstance(distance, int | float) and 0 < distance < 1e4):
            raise SpeckDetError(f"match_distance is {distance!r}. Set it to pixels, above 0.")
