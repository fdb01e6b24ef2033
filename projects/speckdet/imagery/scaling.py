"""How a file's bands and values become a model's input. Learned once, then applied everywhere."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.imagery.scene import Patch, Scene


@dataclass(frozen=True)
class Scaling:
    """
    Attributes:
        source_bands: How many bands the training images had.
        bands: The band numbers, from 1, that were chosen of those; None for all.
        low, high: Per band used, the values that map to 0 and 255; None for 8-bit imagery.
    """

    source_bands: int = 3
    bands: list[int] | None = None
    low: list[float] | None = None
    high: list[float] | None = None

    @property
    def bands_used(self) -> int:
        return len(self.bands) if self.bands else self.source_bands

    @property
    def channels(self) -> int:
        """A single band is repeated, so that grey saved as RGB is the same input."""
        return 3 if self.bands_used == 1 else self.bands_used

    def select(self, scene: Scene, bands: Sequence[int] | None = None) -> list[int]:
        """The scene's bands to read: `bands` if the user gave them, else the model's."""
        found, needed = len(scene.bands), self.bands_used
        example = f"--bands {','.join(str(band + 1) for band in range(needed))}"
        if bands:
            if len(bands) != needed or not 1 <= min(bands) <= max(bands) <= scene.count:
                raise SpeckDetError(
                    f"{scene.name}: bands {list(bands)} don't fit. Name {needed} of its "
                    f"{scene.count}, numbered from 1, as in {example}."
                )
            return list(bands)
        if found == self.source_bands:
            return self.bands or scene.bands
        if self.low is None and not self.bands and {found, needed} == {1, 3}:
            return scene.bands  # Grey and colour photos stand in for each other.
        remedy = (
            f"Pass the {needed} to use, in the model's order, as in {example}."
            if scene.count >= needed
            else "Use imagery like the training data, or train a model on this kind."
        )
        raise SpeckDetError(
            f"{scene.name} has {found} band(s), but the model was trained on images with "
            f"{self.source_bands}. {remedy}"
        )

    def check_values(self, scene: Scene, bands: list[int], check_range: bool) -> None:
        """Refuse imagery on another scale than the model's, on which it would find nonsense."""
        same_type = (scene.dtype == "uint8") == (self.high is None)
        if same_type and (self.high is None or not check_range):
            return
        values = grid_values(scene, bands, 8)
        if not values.size:
            return
        expected = max(self.high or [255])
        middle, top = np.percentile(values.max(axis=1), [50, 99.9])
        floor = min(0, *self.low or [0])  # Radar comes in decibels, mostly under 0.
        dark = top - floor < 0.3 * (expected - floor)
        if not same_type or dark or middle > max(expected, 2 * expected):
            guess = f" (about {expected / top:.3g} by brightness)" if min(expected, top) > 0 else ""
            raise SpeckDetError(
                f"{scene.name} is {scene.dtype} with values up to about {top:.5g}, but the model "
                f"was trained on {'values' if self.high else '8-bit values'} up to {expected:.5g}. "
                "Pass --value-scale with the factor that brings it to the model's scale"
                f"{guess}, or 1 if the scale is the same."
            )

    def apply(self, patch: Patch, gain: float = 1.0) -> np.ndarray:
        """(H, W, channels) on a scale of 0 to 255: uint8 if it came so, else float32."""
        pixels = _fill_nodata(patch)
        if gain != 1 or pixels.dtype != np.uint8:
            pixels = pixels.astype(np.float32) * np.float32(gain)
        if self.low is not None and self.high is not None:
            low, high = np.array([self.low, self.high], np.float32)
            # Values beyond the range stay distinct, but a hot pixel can't swamp the network.
            pixels = ((pixels - low) * (255 / (high - low))).clip(-255, 3 * 255)
        if pixels.shape[2] == 1:
            return cv2.merge([np.ascontiguousarray(pixels)] * 3)
        return np.ascontiguousarray(pixels)


def _fill_nodata(patch: Patch) -> np.ndarray:
    """Give nodata the nearest valid pixel's value, so that its border is no edge to detect."""
    pixels, valid = patch
    if valid is None:
        return pixels
    if not valid.any():
        return np.zeros_like(pixels)
    _, nearest = cv2.distanceTransformWithLabels(
        (~valid).astype(np.uint8), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return pixels[valid][nearest - 1]


def grid_values(scene: Scene, bands: list[int], per_side: int) -> np.ndarray:
    """(N, bands) values from at most `per_side` squared windows, spread evenly over the image."""
    windows = scene.spread_windows(per_side, 128)
    return np.concatenate([valid_values(scene.read(window, bands)) for window in windows])


def valid_values(patch: Patch) -> np.ndarray:
    pixels, valid = patch
    values = pixels.reshape(-1, pixels.shape[2]) if valid is None else pixels[valid]
    return values.astype(np.float64)
