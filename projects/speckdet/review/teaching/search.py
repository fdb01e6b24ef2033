"""The ground that a round searches, and the windows on it that are worth teaching next."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from speckdet.counting.windows import Grid
from speckdet.imagery.view import View
from speckdet.inference.runner import Runner
from speckdet.review.teaching.calibration import Calibration
from speckdet.review.teaching.choice import choose, look_of, worth_per_click
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels
from speckdet.training.chips import Chip, detect_in, random_chips
from speckdet.training.pseudo_labels import UNLABELLED_PIXELS

#: So many of the model's px are searched at a time.
_SEARCH_PIXELS = 4e6


class Searched(NamedTuple):
    #: Each with the number of its scene.
    chips: list[tuple[int, Chip]]
    #: Of all the chips, each in its own chip's pixels.
    found: Detections
    #: (N,) the window of each.
    windows: np.ndarray

    @classmethod
    def of(cls, chips: list[tuple[int, Chip]], runner: Runner, grid: Grid) -> Self:
        found = detect_in([chip for _, chip in chips], runner)
        windows = [
            grid.locate(scene, chip.to_scene(detections).centres)
            for (scene, chip), detections in zip(chips, found)
        ]
        return cls(chips, Detections.join(found), np.concatenate([np.zeros(0, int), *windows]))

    def counts(self, calibration: Calibration) -> np.ndarray:
        return calibration.counts(self.found, self.windows)


def search(
    views: Sequence[View],
    grid: Grid,
    runner: Runner,
    calibration: Calibration,
    objects: int,
    rng: np.random.Generator,
) -> Searched:
    """Random ground, until so many objects are expected on it."""
    searched = Searched.of([], runner, grid)
    batches = random_chips(views, _SEARCH_PIXELS, rng)
    for batch in islice(batches, round(UNLABELLED_PIXELS / _SEARCH_PIXELS)):
        more = Searched.of(batch, runner, grid)
        searched = Searched(
            searched.chips + more.chips,
            Detections.join([searched.found, more.found]),
            np.concatenate([searched.windows, more.windows]),
        )
        if searched.counts(calibration).sum() >= objects:
            break
    return searched


def next_windows(
    searched: Searched,
    grid: Grid,
    is_open: np.ndarray,
    calibration: Calibration,
    known: list[Chip],
    rng: np.random.Generator,
) -> list[int]:
    """Of the open windows that are centred on the searched ground. `known` are the taught ones."""
    numbers = []
    looks = []
    for scene, chip in searched.chips:
        pixels = chip.pixels
        under = grid.under(scene, chip.window.bounds).ravel()
        for number in under[is_open[under]].tolist():
            box = chip.from_scene(Labels([grid.bounds(number)]))
            if ((box.centres >= 0) & (box.centres < pixels.shape[1::-1])).all():
                x0, y0, x1, y1 = box.pixel_bounds[0].clip(0)
                numbers.append(number)
                looks.append(look_of(pixels[y0:y1, x0:x1]))
    if not numbers:
        return []
    chances = calibration.chances(searched.found, searched.windows)
    worth = worth_per_click(searched.windows, chances, len(grid))
    known_looks = np.array([look_of(chip.pixels) for chip in known])
    return [numbers[row] for row in choose(worth[:, numbers], np.array(looks), known_looks, rng)]
