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
        rotation: The chance of a turn by any angle.
        gamma: Values are raised to a power between 1 / (1 + gamma) and 1 + gamma.
        blur: The chance of being blurred or sharpened. noise: The chance of sensor noise.
        haze: The chance of patchy haze, from faint to thin cloud.
        jpeg: The chance of being saved as a JPEG of quality 30 to 90.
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
        rotation: float = 0.0,
        gamma: float = 0.0,
        blur: float = 0.0,
        noise: float = 0.0,
        haze: float = 0.0,
        jpeg: float = 0.0,
    ):
        self.scale = scale
        self.zoom = zoom
        self.interpolation = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
        self.chances = np.array([flip_horizontal, flip_vertical, transpose])
        self.brightness = brightness
        self.contrast = contrast
        self.colour = colour
        self.rotation = rotation
        self.gamma = gamma
        self.blur = blur
        self.noise = noise
        self.haze = haze
        self.jpeg = jpeg
        self.degrades = any((gamma, blur, noise, haze, jpeg))

    def colours_only(self) -> "Augmentation":
        """Without what moves or mixes pixels. The zoom stays, since it is on every crop."""
        return Augmentation(
            brightness=self.brightness,
            contrast=self.contrast,
            colour=self.colour,
            zoom=self.zoom,
            cubic=self.interpolation == cv2.INTER_CUBIC,
        )

    def angle(self, rng: np.random.Generator) -> float:
        """In radians. Flips and transposing give the turns beyond an eighth."""
        turns = self.rotation and rng.random() < self.rotation
        return rng.uniform(-np.pi / 4, np.pi / 4) if turns else 0.0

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
            pixels = cv2.flip(pixels, 1)
            matrix[0] = (-1, 0, width)
        if vertical:
            pixels = cv2.flip(pixels, 0)
            matrix[1] = (0, -1, height)
        if transpose:
            pixels = _transposed(pixels)
            matrix = matrix[::-1]
        return pixels, labels.transform(matrix)

    def degrade(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """As other optics, air and sensors would show them. (H, W, C) float32 in and out."""
        shape = pixels.shape
        if self.blur and rng.random() < self.blur:
            soft = cv2.GaussianBlur(pixels, (5, 5), rng.uniform(0.4, 1.0)).reshape(shape)
            pixels = soft if rng.random() < 0.6 else 2 * pixels - soft
        if self.haze and rng.random() < self.haze:
            patches = (
                rng.random(rng.integers(2, 7, 2), np.float32) ** 2 * rng.random() + rng.random() / 2
            )
            veil = cv2.resize(patches, shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
            pixels = pixels + (0.45 * veil)[..., None] * (np.float32(rng.uniform(90, 280)) - pixels)
        if self.gamma:
            power = (1 + self.gamma) ** rng.uniform(-1, 1)
            pixels = cv2.pow(np.maximum(pixels, 0) / 255, power).reshape(shape) * 255
        if self.noise and rng.random() < self.noise:
            grain = rng.standard_normal((*shape[:2], 1), np.float32)
            pixels = pixels + grain * np.float32(rng.uniform(0, 8))
        if self.jpeg and rng.random() < self.jpeg and shape[2] >= 3:
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))]
            _, saved = cv2.imencode(".jpg", as_bytes(pixels[..., 2::-1]), quality)
            pixels[..., 2::-1] = cv2.imdecode(saved, cv2.IMREAD_COLOR)
        return pixels

    def recolour(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(H, W, C), in the type that they have. 8 bits saturate, as a camera's do."""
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
        offset = (1 - contrast) * pixels[:: max(4, len(pixels) // 32), ::4].mean() * gains
        matrix = np.column_stack([contrast * mix * gains[:, None], offset])
        return cv2.transform(pixels, matrix)


def as_bytes(pixels: np.ndarray) -> np.ndarray:
    return (pixels + np.float32(0.5)).clip(0, 255).astype(np.uint8)


def _transposed(pixels: np.ndarray) -> np.ndarray:
    """OpenCV is several times as fast, but takes at most four bands."""
    return cv2.transpose(pixels) if pixels.shape[2] <= 4 else pixels.swapaxes(0, 1)
