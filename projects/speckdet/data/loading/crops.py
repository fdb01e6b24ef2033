"""Which window of which image each training example shows."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from speckdet.data.dataset import Sample
from speckdet.data.loading.augment import Augmentation
from speckdet.data.loading.image_cache import ImageCache
from speckdet.imagery.scene import Window
from speckdet.structures.labels import Labels

#: An object that a crop cuts is kept if this share of it shows.
MIN_VISIBLE = 0.4


class Crop(NamedTuple):
    pixels: np.ndarray  # (H, W, C) float32
    labels: Labels  # objects only


class CropSampler:
    """An endless stream of crops. Crop `i` depends only on the seed and `i`, so a run can resume.

    An epoch takes from each image, empty ones too, as many crops as would cover it.

    Args:
        size: The side of a crop. Larger images are cropped, never shrunk to fit.
        object_share: The share of crops that are instead placed on an object, drawn from the whole
            set with a weight of 1 / sqrt(objects of its class), so that rare ones are seen.
        mosaic: The share of crops that are pieced together from four windows.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        images: ImageCache,
        seed: int,
        size: int,
        object_share: float,
        mosaic: float,
        augmentation: Augmentation,
    ):
        if not isinstance(size, int) or size < 32:
            raise ValueError("size must be a whole number of at least 32 px")
        self.samples, self.images, self.seed = samples, images, seed
        self.size, self.mosaic, self.augmentation = size, mosaic, augmentation

        covers = [
            round(max(1, sample.scene.width / size) * max(1, sample.scene.height / size))
            for sample in samples
        ]
        self._slots = np.repeat(np.arange(len(samples)), covers)
        self._epoch, self._order = -1, self._slots

        objects = [sample.labels.objects for sample in samples]
        classes = np.concatenate([labels.classes for labels in objects])
        self._owners = np.repeat(np.arange(len(samples)), [len(labels) for labels in objects])
        self._centres = np.concatenate([labels.centres for labels in objects])
        self._cumulative = np.cumsum(np.bincount(classes)[classes] ** -0.5)
        self.object_share = object_share if len(classes) else 0.0

    @property
    def epoch_length(self) -> int:
        return len(self._slots)

    def __call__(self, position: int) -> Crop:
        rng = np.random.default_rng([self.seed, 0, position])
        image = self._scheduled_image(position)
        if rng.random() < self.mosaic:
            crop = self._mosaic(image, rng)
        else:
            crop = self._piece(image, self.size, self.size, rng)
        pixels, labels = self.augmentation.turn(crop.pixels, crop.labels, rng)
        return Crop(np.ascontiguousarray(pixels), labels)

    def _scheduled_image(self, position: int) -> int:
        epoch, place = divmod(position, self.epoch_length)
        if epoch != self._epoch:
            order = np.random.default_rng([self.seed, 1, epoch]).permutation(self._slots)
            self._epoch, self._order = epoch, order
        return int(self._order[place])

    def _mosaic(self, first_image: int, rng: np.random.Generator) -> Crop:
        size = self.size
        cut_x, cut_y = rng.integers(size * 3 // 10, size * 7 // 10, 2).tolist()
        cells = [
            Window(x, y, width, height)
            for x, width in ((0, cut_x), (cut_x, size - cut_x))
            for y, height in ((0, cut_y), (cut_y, size - cut_y))
        ]
        images = [first_image, *rng.choice(self._slots, 3).tolist()]
        pieces = [self._piece(i, cell.width, cell.height, rng) for i, cell in zip(images, cells)]
        canvas = np.full((size, size, pieces[0].pixels.shape[2]), 114, np.float32)
        for cell, piece in zip(cells, pieces):
            height, width = piece.pixels.shape[:2]
            canvas[Window(cell.x, cell.y, width, height).slices] = piece.pixels
        labels = [piece.labels.shift(cell.x, cell.y) for cell, piece in zip(cells, pieces)]
        return Crop(canvas, Labels.join(labels))

    def _piece(self, image: int, width: int, height: int, rng: np.random.Generator) -> Crop:
        """A crop of the given size, or less if the image is smaller."""
        zoom = self.augmentation.magnification(rng)
        image, window = self._place(image, np.array([width, height]) / zoom, rng)
        pixels = self.images.read(image, window)

        whole = self.samples[image].labels
        cut = whole.shift(-window.x, -window.y).clip(window.width, window.height)
        shown = cut.areas
        labels = cut[~cut.ignored & (shown >= MIN_VISIBLE * whole.areas)]
        _erase(pixels, cut[cut.ignored & (shown > 0)], labels)

        if zoom != 1:
            width = width if window.width >= round(width / zoom) else int(window.width * zoom)
            height = height if window.height >= round(height / zoom) else int(window.height * zoom)
            width, height = max(1, width), max(1, height)
            pixels = cv2.resize(
                pixels, (width, height), interpolation=self.augmentation.interpolation
            )
            labels = labels.scale(width / window.width, height / window.height)
        return Crop(self.augmentation.recolour(pixels, rng), labels)

    def _place(self, image: int, span: np.ndarray, rng: np.random.Generator) -> tuple[int, Window]:
        target = None
        if rng.random() < self.object_share:
            chosen = np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])
            image, target = int(self._owners[chosen]), self._centres[chosen]
        scene = self.samples[image].scene
        bounds = np.array([scene.width, scene.height])
        span = np.minimum(span.round(), bounds).astype(int)
        if target is None:
            corner = rng.integers(bounds - span + 1)
        else:
            corner = (target - rng.uniform(0.1, 0.9, 2) * span).round().clip(0, bounds - span)
        return image, Window(*corner.astype(int).tolist(), *span.tolist())


def _erase(pixels: np.ndarray, regions: Labels, objects: Labels) -> None:
    """Paint over ignored regions, so that no detector learns their contents as background."""
    if not len(regions):
        return
    erased = np.zeros(pixels.shape[:2], bool)
    for shapes, value in ((regions, True), (objects, False)):
        for x0, y0, x1, y1 in shapes.pixel_bounds.tolist():
            erased[y0:y1, x0:x1] = value
    pixels[erased] = np.median(pixels, axis=(0, 1))
