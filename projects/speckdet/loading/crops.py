"""Which window of which image each training example shows."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from speckdet.data.dataset import Sample
from speckdet.imagery.radiometry.scaling import ABSENT
from speckdet.imagery.scene import Window
from speckdet.imagery.view import View
from speckdet.loading.augment import Augmentation, as_bytes
from speckdet.loading.cutting import (
    Crop,
    Cut,
    cut_turned,
    cut_upright,
    place_turned,
    point_in_area,
    turning,
)
from speckdet.loading.ending import PlainEnding
from speckdet.loading.image_cache import ImageCache
from speckdet.loading.variety import PASTE_MARGIN, Variety, overlaid, pasted
from speckdet.structures.labels import Labels

#: The share of crops that lack an optional band.
WITHOUT_BAND = 0.25
#: How many objects to paste and grounds to overlay are cut out, and the memory for keeping them.
CHIPS = 6000
GROUNDS = 600
STOCK_BYTES = 2**27


class CropSampler:
    """An endless stream of crops. Crop `i` depends only on the seed and `i`, so a run can resume.

    An epoch takes from each image, empty ones too, as many crops as would cover it.

    Args:
        size: The side of a crop. Larger images are cropped, never shrunk to fit.
        object_share: The share of crops that are instead placed on an object, drawn from the whole
            set with a weight of 1 / sqrt(objects of its class), so that rare ones are seen.
        mosaic: The share of crops that are pieced together from four windows.
        variety: What some crops get on top, if the run sees its data many times. See `plan_for`.
        ending: When the run goes over to crops that are neither flipped nor resampled.
        weights: For each sample, how many times as often as usual it is seen.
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
        variety: Variety | None = None,
        ending: PlainEnding | None = None,
        weights: ArrayLike = 1,
    ):
        self.samples = samples
        self.images = images
        self.seed = seed
        self.size = size
        self.mosaic = mosaic
        self.augmentation = augmentation

        #: Then the crops are uint8 too, and otherwise float32.
        self.has_8_bits = all(view.has_8_bits for view in images.views)
        self._dtype = np.uint8 if self.has_8_bits else np.float32
        weights = np.broadcast_to(weights, len(samples))
        covers = [crops_to_cover(view, size) for view in images.views]
        self._slots = np.repeat(np.arange(len(samples)), np.rint(weights * covers).astype(int))
        self._epoch = -1
        self._order = self._slots

        self.ending = ending
        self._plain = augmentation.colours_only()
        self._plain_from = math.inf
        self.variety = variety
        self.variety_share = 0.0
        self._stock: dict[tuple[str, int], Crop] = {}
        self._stock_room = STOCK_BYTES
        self._labels = [sample.labels for sample in samples]
        if variety or augmentation.rotation:
            self._labels = [
                labels.with_fields(box_weights=np.ones(len(labels), np.float32))
                for labels in self._labels
            ]
        objects = [labels.objects for labels in self._labels]
        self._objects = Labels.join(objects)
        classes = self._objects.classes
        self._owners = np.repeat(np.arange(len(samples)), [len(labels) for labels in objects])
        self._centres = self._objects.centres
        self._turned_weight = turned_box_weight(self._objects)
        self._cumulative = np.cumsum(np.bincount(classes)[classes] ** -0.5 * weights[self._owners])
        self.object_share = object_share if len(classes) else 0.0

    @property
    def epoch_length(self) -> int:
        return len(self._slots)

    def plan_for(self, crops: int, objects: int | None = None) -> None:
        """Say how many crops the whole run takes, and how many of the objects count, if not all."""
        objects = objects or len(self._objects)
        if self.variety:
            self.variety_share = self.variety.share(crops, objects)
        if self.ending:
            self._plain_from = crops - self.ending.length(crops, objects)

    def __call__(self, position: int) -> Crop:
        rng = np.random.default_rng([self.seed, 0, position])
        image = self._scheduled_image(position)
        if position < self._plain_from:
            pixels, labels = self._augmented(image, rng)
        else:
            pixels, labels = self._whole(image, self._plain, rng)
        for channel in self.images.views[image].scaling.optional_channels:
            if rng.random() < WITHOUT_BAND:
                pixels = pixels.copy()
                pixels[..., channel] = ABSENT
        return Crop(pixels, labels)

    def _augmented(self, image: int, rng: np.random.Generator) -> Crop:
        variety = self.variety if self.variety and rng.random() < self.variety_share else None
        augmentation = variety.augmentation if variety else self.augmentation
        crop = self._whole(image, augmentation, rng)
        if variety or augmentation.degrades:
            crop = self._altered(crop, variety, augmentation, rng)
        return Crop(*self.augmentation.turn(*crop, rng))

    def _whole(self, image: int, augmentation: Augmentation, rng: np.random.Generator) -> Crop:
        if rng.random() < self.mosaic:
            return self._mosaic(image, augmentation, rng)
        return self._piece(image, (self.size, self.size), augmentation, rng)

    def _scheduled_image(self, position: int) -> int:
        epoch, place = divmod(position, self.epoch_length)
        if epoch != self._epoch:
            order = np.random.default_rng([self.seed, 1, epoch]).permutation(self._slots)
            self._epoch = epoch
            self._order = order
        return int(self._order[place])

    def _mosaic(
        self, first_image: int, augmentation: Augmentation, rng: np.random.Generator
    ) -> Crop:
        size = self.size
        cut_x, cut_y = rng.integers(size * 3 // 10, size * 7 // 10, 2).tolist()
        cells = [
            Window(x, y, width, height)
            for x, width in ((0, cut_x), (cut_x, size - cut_x))
            for y, height in ((0, cut_y), (cut_y, size - cut_y))
        ]
        images = [first_image, *rng.choice(self._slots, 3).tolist()]
        pieces = [self._piece(i, cell[2:], augmentation, rng) for i, cell in zip(images, cells)]
        canvas = np.full((size, size, pieces[0].pixels.shape[2]), ABSENT, self._dtype)
        for cell, piece in zip(cells, pieces):
            height, width = piece.pixels.shape[:2]
            canvas[Window(cell.x, cell.y, width, height).slices] = piece.pixels
        labels = [piece.labels.shift(cell.x, cell.y) for cell, piece in zip(cells, pieces)]
        return Crop(canvas, Labels.join(labels))

    def _piece(
        self,
        image: int,
        size: tuple[int, int],
        augmentation: Augmentation,
        rng: np.random.Generator,
    ) -> Crop:
        """A crop of the given size, or less if the image is smaller."""
        magnification = augmentation.magnification(rng)
        if rng.random() < self.object_share:
            chosen = self._draw_object(rng)
            image = int(self._owners[chosen])
            target = self._centres[chosen]
        else:
            target = point_in_area(self.images.views[image], rng)
        cut = Cut(image, self._labels[image], size, magnification, augmentation.interpolation)
        if angle := augmentation.angle(rng):
            linear = turning(self.images, cut, angle)
            centre = place_turned(self.images, cut, linear, target, rng)
            pixels, labels = self._estimated(cut_turned(self.images, cut, linear, centre))
        else:
            pixels, labels = cut_upright(self.images, cut, target, rng)
        return Crop(augmentation.recolour(pixels, rng), labels)

    def _draw_object(self, rng: np.random.Generator) -> int:
        return int(np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1]))

    def _altered(
        self,
        crop: Crop,
        variety: Variety | None,
        augmentation: Augmentation,
        rng: np.random.Generator,
    ) -> Crop:
        """The steps that need fractions."""
        crop = Crop(crop.pixels.astype(np.float32), crop.labels)
        if variety:
            crop = self._varied(crop, variety, rng)
        pixels = augmentation.degrade(crop.pixels, rng)
        return Crop(as_bytes(pixels) if self.has_8_bits else pixels, crop.labels)

    def _varied(self, crop: Crop, variety: Variety, rng: np.random.Generator) -> Crop:
        # A point doesn't say where its object ends.
        can_paste = len(self._objects) and self._objects.kind != "point"
        for _ in range(rng.poisson(variety.paste) if can_paste else 0):
            chip = self._stocked(self._chip, int(rng.integers(CHIPS)), variety)
            crop = pasted(crop, Crop(*self.augmentation.turn(*chip, rng)), rng)
        if rng.random() < variety.overlay:
            ground = self._stocked(self._ground, int(rng.integers(GROUNDS)), variety)
            if not len(ground.labels):
                crop = overlaid(crop, self.augmentation.turn(*ground, rng)[0], rng)
        return crop

    def _stocked(self, make: Callable[..., Crop], number: int, variety: Variety) -> Crop:
        """Made from the seed and its number alone, and kept while there is room."""
        key = make.__name__, number
        if not (crop := self._stock.get(key)):
            rng = np.random.default_rng([self.seed, 2, number])
            crop = make(variety.augmentation, rng)
            if self._stock_room > 0:
                self._stock[key] = crop
                self._stock_room = self._stock_room - crop.pixels.nbytes
        return crop

    def _ground(self, _: Augmentation, rng: np.random.Generator) -> Crop:
        """Without objects, if a few tries find such."""
        for image in rng.choice(self._slots, 4).tolist():
            cut = Cut(image, self._labels[image], (self.size, self.size), 1.0, cv2.INTER_LINEAR)
            ground = cut_upright(
                self.images, cut, point_in_area(self.images.views[image], rng), rng
            )
            if not len(ground.labels):
                break
        return ground

    def _chip(self, augmentation: Augmentation, rng: np.random.Generator) -> Crop:
        """One object with a margin, turned any way that the augmentation allows."""
        row = self._draw_object(rng)
        angle = augmentation.angle(rng)
        one = self._objects[row : row + 1]
        magnification = augmentation.magnification(rng)
        cut = Cut(int(self._owners[row]), one, (0, 0), magnification, augmentation.interpolation)
        linear = turning(self.images, cut, angle)
        sides = one.transform_inscribed(np.column_stack([linear, [0, 0]])).sides[0]
        width, height = (sides + 2 * PASTE_MARGIN).astype(int).tolist()
        chip = cut_turned(self.images, cut._replace(size=(width, height)), linear, one.centres[0])
        return self._estimated(chip) if angle else chip

    def _estimated(self, crop: Crop) -> Crop:
        weights = np.full(len(crop.labels), self._turned_weight, np.float32)
        return Crop(crop.pixels, crop.labels.with_fields(box_weights=weights))


def turned_box_weight(objects: Labels) -> float:
    """A turned object's upright box is an estimate, so its edges count less.

    For round objects it is a good one. A long one that lay aslant has a square box, and keeps that
    when it is turned upright. Boxes that vary much in shape are a sign of those.
    """
    if objects.kind != "box":
        return 1.0
    spread = np.log(objects.sides[:, 0] / objects.sides[:, 1]).std() if len(objects) else 0
    return float(np.interp(spread, [0.3, 0.55], [0.5, 0.05]))


def crops_to_cover(view: View, size: int) -> int:
    across, down = (side * zoom / size for side, zoom in zip(view.extent[2:], view.zoom))
    share = 1 if view.area is None else view.area.area / (view.extent.width * view.extent.height)
    return max(1, round(max(1, across) * max(1, down) * share))
