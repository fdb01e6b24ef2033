"""Augmentation for overhead images. No step drops a box for being small."""

import cv2
import numpy as np

from speckdet.structures.labels import Labels


class Augmentation:
    """
    Args:
        scale: Crops are magnified by a factor between 1 / (1 + scale) and 1 + scale,
            times `zoom`.
        cubic: Magnify by cubic interpolation. Linear blurs, and images are sharp at inference.
        flip_horizontal, flip_vertical, transpose: The chance of each. Together they give
            every quarter turn.
        brightness: The greatest relative change of all bands together.
        contrast: The greatest relative change of the spread around the mean.
        colour: The greatest relative change of each band alone. Five times this bounds the
            change in saturation. Both suit any number of bands.
    """

    def __init__(
        self,
        scale: float = 0.0,
        flip_horizontal: float = 0.0,
        flip_vertical: float = 0.0,
        transpose: float = 0.0,
        brightness: float = 0.0,
        contrast: float = 0.0,
        colour: float = 0.0,
        zoom: float = 1.0,
        cubic: bool = False,
    ):
        self.scale, self.zoom = scale, zoom
        self.interpolation = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
        self.chances = np.array([flip_horizontal, flip_vertical, transpose])
        self.brightness, self.contrast, self.colour = brightness, contrast, colour

    def magnification(self, rng: np.random.Generator) -> float:
        return self.zoom * (1 + self.scale) ** rng.uniform(-1, 1)

    def turn(
        self, pixels: np.ndarray, labels: Labels, rng: np.random.Generator
    ) -> tuple[np.ndarray, Labels]:
        """Flip and transpose (H, W, C) pixels and their labels."""
        height, width = pixels.shape[:2]
        horizontal, vertical, transpose = rng.random(3) < self.chances
        matrix = np.eye(2, 3)
        if horizontal:
            pixels, matrix[0] = pixels[:, ::-1], (-1, 0, width)
        if vertical:
            pixels, matrix[1] = pixels[::-1], (0, -1, height)
        if transpose:
            pixels, matrix = pixels.swapaxes(0, 1), matrix[::-1]
        return pixels, labels.transform(matrix)

    def recolour(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(H, W, C) float32 in and out."""
        if not (self.brightness or self.contrast or self.colour):
            return pixels
        bands = pixels.shape[2]
        brightness, contrast, saturation = 1 + rng.uniform(-1, 1, 3) * [
            self.brightness,
            self.contrast,
            min(1, 5 * self.colour),
        ]
        gains = brightness * (1 + rng.uniform(-1, 1, bands) * self.colour)
        # All four changes are linear, so they make one matrix and one offset.
        mix = saturation * np.eye(bands) + (1 - saturation) / bands
        offset = (1 - contrast) * pixels[::4, ::4].mean() * gains
        matrix = np.column_stack([contrast * mix * gains[:, None], offset])
        return cv2.transform(pixels, matrix)
