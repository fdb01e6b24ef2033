"""What the user states of a scene, in place of what its file does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from speckdet.errors import SpeckDetError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """
    Attributes:
        bands: The numbers, from 1, of the bands to read, in the model's order.
        band_names: The name of each of the scene's bands, such as "red" or "B04".
        value_offset: Added to the stored values first.
        value_scale: A factor that then brings them to the model's numbers, or to `unit`.
        unit: What the values are after that, such as "reflectance".
        resolution: Metres per pixel, for a scene that states none.
        resample: Bring the scene to the model's resolution, where that is known.
        zoom: A factor on the scene's size, in place of that: 0.25 shrinks it to a quarter.
    """

    bands: Sequence[int] | None = None
    band_names: Sequence[str] | None = None
    value_offset: float | None = None
    value_scale: float | None = None
    unit: str | None = None
    resolution: float | None = None
    resample: bool = True
    zoom: float | None = None

    def __post_init__(self) -> None:
        for name in ("value_scale", "resolution", "zoom"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise SpeckDetError(f"{name} is {value!r}. Set it to a number above 0.")
        for name in ("bands", "band_names"):
            if isinstance(value := getattr(self, name), str):
                raise SpeckDetError(f"{name} is the text {value!r}. Pass a list.")
