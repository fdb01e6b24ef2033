"""What a model expects of its imagery. Learned once, and stored in its file."""

from dataclasses import dataclass, field

import numpy as np

#: What an optional band is filled with where a scene lacks it, on the scale of 0 to 255.
ABSENT = 114


@dataclass(frozen=True)
class Scaling:
    """
    Attributes:
        source_bands: How many bands the training images had.
        bands: The band numbers, from 1, that were chosen of those; None for all.
        low, high: Per band used, the values that map to 0 and 255; None for 8-bit imagery.
        band_names: Per band used, its name or None; None if none had one.
        optional_bands: The names of those that the model was trained to do without.
        sensor: Whose band numbers, such as B4, the model goes by.
        unit: What the values stand for, if that is known.
        encoding: With a unit, the scale and the offset of the training files. `low` and `high`
            are then values in that unit, divided by this scale.
    """

    source_bands: int = 3
    bands: list[int] | None = None
    low: list[float] | None = None
    high: list[float] | None = None
    band_names: list[str | None] | None = None
    optional_bands: list[str] = field(default_factory=list)
    sensor: str | None = None
    unit: str | None = None
    encoding: list[float] | None = None

    @property
    def bands_used(self) -> int:
        return len(self.bands) if self.bands else self.source_bands

    @property
    def channels(self) -> int:
        """A single band is repeated, so that grey saved as RGB is the same input."""
        return 3 if self.bands_used == 1 else self.bands_used

    @property
    def optional_channels(self) -> list[int]:
        return [i for i, name in enumerate(self.band_names or ()) if name in self.optional_bands]

    def stretch(self, values: np.ndarray) -> np.ndarray:
        """(..., bands) float32 in the model's numbers, in place to its scale of 0 to 255."""
        if self.low is not None and self.high is not None:
            low, high = np.array([self.low, self.high], np.float32)
            rows, low, gain = by_rows(values, low, 255 / (high - low))
            rows -= low
            rows *= gain
            # Values beyond the range stay distinct, but a hot pixel can't swamp the network.
            values.clip(-255, 3 * 255, out=values)
        return values


def by_rows(values: np.ndarray, *per_band: np.ndarray) -> list[np.ndarray]:
    """A view of (..., bands) values with each row flat, and each of `per_band` as long as a row.

    NumPy broadcasts several times as fast along a row as along a few bands.
    """
    width = values.shape[1] if values.ndim == 3 and values.flags.c_contiguous else 1
    rows = values.reshape(len(values), -1) if width > 1 else values
    return [rows, *(np.tile(numbers.astype(np.float32), width) for numbers in per_band)]


def in_order(pixels: np.ndarray, order: str) -> np.ndarray:
    """(H, W, channels) with red first, as a model of that channel order takes them."""
    return pixels if order == "RGB" else pixels[..., [2, 1, 0, *range(3, pixels.shape[2])]]
