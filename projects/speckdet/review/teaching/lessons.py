"""The windows that are handed out for teaching, and what the latest model proposes in them."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speckdet.data.discovery.review_record import Header, Verdict
from speckdet.errors import SpeckDetError
from speckdet.imagery.scene import Window
from speckdet.inference.runner import Runner
from speckdet.review.ground import Ground
from speckdet.review.journal import Journal
from speckdet.review.teaching.calibration import calibrate, verdicts
from speckdet.review.teaching.choice import choose, worth_per_click
from speckdet.structures.detections import Detections
from speckdet.training.chips import cut_chip, detect_in

#: In the model's px: the least that it sees around a window.
_CONTEXT = 32
COUNTING_HAS_BEGUN = (
    "Counting has begun, so the model stays as it is. To teach it more, start a review in another "
    "folder, with this model as --model."
)


class Offer(NamedTuple):
    candidates: Detections
    thresholds: list[float]


class Lessons:
    """A round's model has searched little ground, so it is run on a window when that is asked for.
    One thread uses this at a time.
    """

    def __init__(self, folder: Path, header: Header, ground: Ground, journal: Journal):
        self._header = header
        self._ground = ground
        self._journal = journal
        #: By window: what it was handed out with, which a later round doesn't change.
        self.offers: dict[int, Offer] = {}
        self.current: list[int] = []
        self._spare: list[int] = []
        # The first two are kept by the number of the round.
        self._runner = lru_cache(1)(lambda _: Runner.load(folder, "cpu"))
        self._searched = lru_cache(64)(self._search)
        self._view = lru_cache(4)(lambda scene: ground.scenes[scene].open_view())

    def hand_out(self) -> int | None:
        """The same window, until that is submitted or skipped."""
        if self._journal.drawn:
            raise SpeckDetError(COUNTING_HAS_BEGUN)
        self.current = self.coming(1)
        for number in self.current:
            self.offers[number] = self._latest_offer(number)
        return next(iter(self.current), None)

    def coming(self, count: int) -> list[int]:
        entries = self._journal.entries
        queue = self._journal.rounds[-1].queue if self._journal.rounds else []
        if all(number in entries for number in chain(queue, self._spare)):
            self._spare = self._choose_from_map()
        numbers = dict.fromkeys(chain(self.current, queue, self._spare))
        return list(islice((number for number in numbers if number not in entries), count))

    def proposals(self, number: int) -> Detections:
        offer = self.offers.get(number) or self._latest_offer(number)
        return offer.candidates.above(offer.thresholds)

    def judge(self, number: int, objects: Detections) -> list[Verdict] | None:
        """None if no model has made an offer for the window."""
        offer = self.offers.get(number)
        if offer is None or not (self._journal.rounds or self._header.model.is_trained):
            return None
        side = self._ground.settled[self._ground.grid.scene_of(number)].object_side
        return verdicts(offer.candidates, offer.thresholds, objects, side)

    def _latest_offer(self, number: int) -> Offer:
        journal = self._journal
        if not journal.has_newer_model:
            return Offer(self._ground.in_window(number), journal.thresholds)
        return Offer(self._searched(number, len(journal.rounds)), journal.rounds[-1].thresholds)

    def _search(self, number: int, round_number: int) -> Detections:
        runner = self._runner(round_number)
        grid = self._ground.grid
        scene = self._ground.scenes[grid.scene_of(number)]
        view = replace(self._view(scene.number), zoom=scene.zoom, area=None)
        view = view.enlarged(runner.info.zoom)
        x0, y0, x1, y1 = grid.bounds(number)
        margin = math.ceil(max(_CONTEXT, runner.info.span) / min(view.zoom))
        chip = cut_chip(
            view, Window(x0, y0, x1 - x0, y1 - y0).grown(margin, scene.width, scene.height)
        )
        found = chip.to_scene(detect_in([chip], runner)[0]) if chip else Detections()
        found = found.as_kind(self._header.shape).rounded().centred_in(scene.area)
        return found[grid.locate(scene.number, found.centres) == number]

    def _choose_from_map(self) -> list[int]:
        """By the candidates of the whole ground, if there are any."""
        ground = self._ground
        entries = self._journal.entries
        calibration = calibrate(self._journal.finished_windows(), self._header.classes)
        chances = calibration.chances(ground.candidates, ground.windows)
        worth = worth_per_click(ground.windows, chances, len(ground.grid))
        windows = np.setdiff1d(np.flatnonzero(ground.shares), list(entries))
        if not len(windows):
            return []
        rng = np.random.default_rng(self._header.seed)
        no_looks = np.zeros((len(windows), 0))
        return windows[choose(worth[:, windows], no_looks, no_looks[:0], rng)].tolist()
