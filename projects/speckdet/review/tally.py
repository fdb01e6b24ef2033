"""Where each visit's sample stands, and the estimates that its windows give."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from speckdet.counting.clues import FOUND, clues_by_class, clues_of_each, risk
from speckdet.counting.estimate import Estimate, Picks, Sample, estimate, fit
from speckdet.counting.sample import Draw, chances, draw
from speckdet.data.discovery.review_record import Entry
from speckdet.review.ground import Ground, read_arrays, write_arrays
from speckdet.review.journal import Journal

SAMPLE = "sample.npz"


def draw_windows(folder: Path, ground: Ground, thresholds: list[float], seed: int | None) -> None:
    """Puts each visit's windows in a random order, and stores that with their chances."""
    risks = np.zeros(len(ground.grid))
    for candidates, windows in ground.runs():
        risks += np.bincount(windows, risk(clues_of_each(candidates, thresholds)), len(risks))
    around = ground.grid.mean_around(risks)
    rng = np.random.default_rng(seed)
    draws = []
    for visit in range(len(ground.visits)):
        windows = np.flatnonzero((ground.visit_of == visit) & (ground.shares > 0))
        if len(windows):
            chance = chances(risks[windows], around[windows], ground.shares[windows])
            draws.append(draw(windows, chance, rng))
    write_arrays(folder / SAMPLE, dict(zip(Draw._fields, map(np.concatenate, zip(*draws)))))


def tallies_of(folder: Path, ground: Ground, journal: Journal, classes: list[str]) -> list["Tally"]:
    """One for each visit. They hold until the thresholds change or the sample is drawn."""
    columns = [np.zeros(0, int), np.zeros(0), np.zeros(0)]
    if journal.drawn:
        columns = read_arrays(folder / SAMPLE, Draw._fields)
    visits = ground.visit_of[columns[0]]
    return [
        Tally(
            visit, Draw(*(column[visits == visit] for column in columns)), ground, journal, classes
        )
        for visit in range(len(ground.visits))
    ]


class Tally:
    """Of one visit. Its sample is the start of its draw, up to the first window that is open."""

    def __init__(
        self, visit: int, draw: Draw, ground: Ground, journal: Journal, classes: list[str]
    ):
        self.visit = visit
        self.thresholds = journal.thresholds
        self.drawn = journal.drawn
        self._draw = draw
        self._ground = ground
        self._journal = journal
        self._classes = classes
        self._end = 0
        self._places: list[int] = []
        self._rewrites = journal.rewrites
        self._rows: dict[int, tuple[Entry, np.ndarray, np.ndarray]] = {}

    @cached_property
    def window_count(self) -> int:
        ground = self._ground
        return int(((ground.visit_of == self.visit) & (ground.shares > 0)).sum())

    @cached_property
    def clues(self) -> np.ndarray:
        """(classes, 3), of all its ground."""
        clues = np.zeros((len(self._classes), 3))
        for candidates, windows in self._ground.runs():
            ours = candidates[self._ground.visit_of[windows] == self.visit]
            clues += clues_by_class(ours, self.thresholds)
        return clues

    @property
    def size(self) -> int:
        """Of the sample."""
        self._advance()
        return len(self._places)

    def waiting(self) -> Iterator[int]:
        """The windows that are still to come, in order."""
        self._advance()
        for place in range(self._end, len(self._draw.windows)):
            window = int(self._draw.windows[place])
            if not self._is_settled(window):
                yield window

    def current(self) -> int | None:
        return next(self.waiting(), None)

    def to_reach(self, size: int) -> list[int]:
        """The windows that are open among the first `size` of the sample."""
        drawn = sum(entry.purpose == "count" for entry in self.entries())
        return list(islice(self.waiting(), max(size - drawn, 0)))

    def entries(self) -> list[Entry]:
        visit_of = self._ground.visit_of
        return [e for e in self._journal.entries.values() if visit_of[e.window] == self.visit]

    def reviewed(self, size: int | None = None) -> tuple[list[Entry], Sample, list[Entry], Picks]:
        """The sample and the other windows that are done. With `size`, as they were then."""
        self._advance()
        places = self._places[:size]
        is_latest = len(places) == len(self._places)
        end = self._end if is_latest else self._places[len(places)]
        windows = self._draw.windows[places].tolist()
        drawn = [self._journal.entries[window] for window in windows]
        skipped = np.array([entry.state == "skipped" for entry in drawn], bool)
        inclusion = self._draw.inclusion(np.array(places, int), end)
        sample = Sample(*self._table(drawn), inclusion, skipped)
        in_sample = set(windows)
        others = [e for e in self.entries() if e.state == "done" and e.window not in in_sample]
        if not is_latest:
            others = [e for e in others if e.purpose != "count" and e.drawn_before <= len(places)]
        before = np.array([entry.drawn_before for entry in others])
        lateness = np.minimum(before / max(len(places), 1), 1)
        # All of the sample stands for a window that was drawn, and answered out of turn.
        lateness[[entry.purpose == "count" for entry in others]] = 1
        picks = Picks(*self._table(others), lateness)
        return drawn, sample, others, picks

    def estimate(self, size: int | None = None) -> Estimate:
        drawn, sample, others, picks = self.reviewed(size)
        whole = len(drawn) + len(others) == self.window_count
        return estimate(self.clues, sample, picks, fit(sample), whole)

    def _is_settled(self, window: int) -> bool:
        entry = self._journal.entries.get(window)
        return entry is not None and entry.is_settled

    def _advance(self) -> None:
        if self._rewrites != self._journal.rewrites:
            self._rewrites = self._journal.rewrites
            self._end = 0
            self._places = []
        windows = self._draw.windows
        while self._end < len(windows) and self._is_settled(window := int(windows[self._end])):
            if self._journal.entries[window].purpose == "count":
                self._places.append(self._end)
            self._end += 1

    def _table(self, entries: list[Entry]) -> tuple[np.ndarray, np.ndarray]:
        """Each window's clues and counts."""
        for entry in entries:
            if entry.window not in self._rows or self._rows[entry.window][0] is not entry:
                clues = clues_by_class(self._ground.in_window(entry.window), self.thresholds)
                counts = np.array([entry.names.count(name) for name in self._classes])
                is_done = entry.state == "done"
                self._rows[entry.window] = entry, clues, counts if is_done else clues[:, FOUND]
        rows = [self._rows[entry.window] for entry in entries]
        shape = (len(entries), len(self._classes))
        all_clues = np.array([row[1] for row in rows]).reshape(*shape, 3)
        return all_clues, np.array([row[2] for row in rows], np.float64).reshape(shape)
