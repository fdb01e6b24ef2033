"""How a model is run over a scene."""

from dataclasses import dataclass

from speckdet.errors import SpeckDetError
from speckdet.imagery.read_options import ReadOptions


@dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """
    Attributes:
        threshold: The least score. By default each class has its own, chosen on validation data.
        tile, overlap: In px at the model's resolution. The overlap at least fits its objects.
        find_scale: Where the model has a resolution and the scene has none, try a few.
        augment: Average over the flips and turns that the model learned from.
    """

    threshold: float | None = None
    tile: int | None = None
    overlap: int | None = None
    find_scale: bool = False
    augment: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise SpeckDetError(f"threshold is {self.threshold}. Set it to a score from 0 to 1.")
