"""Which window of which image each training example shows."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from speckdet.data.dataset import Sample
from speckdet.data.loading.augment import Augmentation
from speckdet.data.loading.image_cache import ImageCache
from speckdet.imagery.scaling import ABSENT
from speckdet.imagery.scene import Scene, Window
from speckdet.imagery.view import resized
from speckdet.structures.labels import Labels

#: An object that a crop cuts is kept if this share of it shows.
MIN_VISIBLE = 0.4
#: The share of crops that lack an optional band.
WITHOUT_BAND = 0.25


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
            round(
                max(1, v.scene.width * v.zoom[0] / size) * max(1, v.scene.height * v.zoom[1] / size)
            )
            for v in images.views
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
        magnification = self.augmentation.magnification(rng)
        image, target = self._target(image, rng)
        view = self.images.views[image]
        across, down = (magnification * factor for factor in view.zoom)
        window = _place(view.scene, np.array([width / across, height / down]), target, rng)
        pixels = self.images.read(image, window)

        whole = self.samples[image].labels
        cut = whole.shift(-window.x, -window.y).clip(window.width, window.height)
        shown = cut.areas
        labels = cut[~cut.ignored & (shown >= MIN_VISIBLE * whole.areas)]
        _erase(pixels, cut[cut.ignored & (shown > 0)], labels)

        if (across, down) != (1, 1):
            width = width if window.width >= round(width / across) else int(window.width * across)
            height = height if window.height >= round(height / down) else int(window.height * down)
            width, height = max(1, width), max(1, height)
            method = self.augmentation.interpolation
            if min(view.zoom) < 1:  # As at inference, a finer scene is averaged down.
                pixels = resized(pixels, width, height, method)
            else:
                pixels = cv2.resize(pixels, (width, height), interpolation=method)
            labels = labels.scale(width / window.width, height / window.height)
        pixels = self.augmentation.recolour(pixels, rng)
        for channel in view.scaling.optional_channels:
            if not view.bands[channel] or rng.random() < WITHOUT_BAND:
                pixels[..., channel] = ABSENT
        return Crop(pixels, labels)

    def _target(self, image: int, rng: np.random.Generator) -> tuple[int, np.ndarray | None]:
        """The image to show, and the centre of the object to show in it, if any."""
        if rng.random() >= self.object_share:
            return image, None
        chosen = np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])
        return int(self._owners[chosen]), self._centres[chosen]


def _place(
    scene: Scene, span: np.ndarray, target: np.ndarray | None, rng: np.random.Generator
) -> Window:
    bounds = np.array([scene.width, scene.height])
    span = span.round().clip(1, bounds).astype(int)
    if target is None:
        corner = rng.integers(bounds - span + 1)
    else:
        corner = (target - rng.uniform(0.1, 0.9, 2) * span).round().clip(0, bounds - span)
    return Window(*corner.astype(int).tolist(), *span.tolist())


def _erase(pixels: np.ndarray, regions: Labels, objects: Labels) -> None:
    """Paint over ignored regions, so that no detector learns their contents as background."""
    if not len(regions):
        return
    erased = np.zeros(pixels.shape[:2], bool)
    for shapes, value in ((regions, True), (objects, False)):
        for x0, y0, x1, y1 in shapes.pixel_bounds.tolist():
            erased[y0:y1, x0:x1] = value
    pixels[erased] = np.median(pixels, axis=(0, 1))
