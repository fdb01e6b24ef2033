"""A visit's estimate for each zone, from what its windows hold of that zone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely

from speckdet.counting.clues import FOUND, clues_by_class
from speckdet.counting.estimate import Estimate, Fit, Picks, Sample, estimate, fit
from speckdet.data.discovery.review_record import Entry, Header
from speckdet.imagery.geo.areas import Area, rows_in_areas
from speckdet.imagery.geo.footprints import outline, polygons_of
from speckdet.review.ground import Ground
from speckdet.review.scenes import ReviewScene
from speckdet.review.tally import Tally
from speckdet.review.window import objects_of
from speckdet.structures.detections import Detections


class _Share(NamedTuple):
    """What one scene has of one zone."""

    area: shapely.Geometry
    candidates: np.ndarray  # their rows among all


class _Cell(NamedTuple):
    """What one reviewed window has of one zone."""

    row: int  # among the reviewed
    pixels: float
    clues: np.ndarray
    counts: np.ndarray


class ZoneCounter:
    def __init__(self, zones: Sequence[Area], ground: Ground, header: Header):
        self._zones = zones
        self._ground = ground
        self._header = header

    def estimates(self, tally: Tally) -> list[Estimate | None]:
        """None for a zone of which the visit shows nothing."""
        if not self._zones:
            return []
        drawn, sample, others, picks = tally.reviewed()
        entries = [*drawn, *others]
        shares = defaultdict(list)
        cells = defaultdict(list)
        for scene in self._ground.scenes:
            if scene.visit == tally.visit:
                for zone, share in self._shares[scene.number].items():
                    shares[zone].append(share)
                for zone, cell in self._cells(scene, entries, tally.thresholds):
                    cells[zone].append(cell)

        results: list[Estimate | None] = [None] * len(self._zones)
        visit_fit = fit(sample)
        for zone, on_scenes in shares.items():
            rows = np.concatenate([share.candidates for share in on_scenes])
            clues = clues_by_class(self._ground.candidates[rows], tally.thresholds)
            pixels = sum(share.area.area for share in on_scenes)
            unseen = pixels - sum(cell.pixels for cell in cells[zone])
            whole = unseen < 1 or len(entries) == tally.window_count
            results[zone] = estimate(
                clues, *_narrowed(sample, picks, visit_fit, cells[zone]), whole
            )
        return results

    @cached_property
    def _shares(self) -> list[dict[int, _Share]]:
        """For each scene, by zone."""
        return [dict(self._shares_of(scene)) for scene in self._ground.scenes]

    def _shares_of(self, scene: ReviewScene) -> Iterator[tuple[int, _Share]]:
        place = scene.view.scene
        counted = outline(place) if scene.area is None else scene.area
        rows = self._ground.rows(*self._ground.grid.starts[scene.number : scene.number + 2])
        candidates = self._ground.candidates[rows]
        for zone, inside in rows_in_areas(candidates, place, self._zones, counted).items():
            area = polygons_of(self._zones[zone].on(place).intersection(counted))
            yield zone, _Share(area, rows.start + inside)

    def _cells(
        self, scene: ReviewScene, entries: Sequence[Entry], thresholds: list[float]
    ) -> Iterator[tuple[int, _Cell]]:
        """Of the reviewed windows on one scene, each with its zone."""
        rows = [row for row, entry in enumerate(entries) if entry.scene == scene.number]
        if not rows:
            return
        classes = self._header.classes
        found = [objects_of(entries[row], classes, self._header.shape) for row in rows]
        labels = Detections.join(found).with_fields(row=np.repeat(rows, list(map(len, found))))
        by_zone = rows_in_areas(labels, scene.view.scene, self._zones)
        boxes = shapely.box(*np.transpose([entries[row].bounds for row in rows]))
        for zone, share in self._shares[scene.number].items():
            objects = labels[by_zone.get(zone, slice(0))]
            windows = self._ground.windows[share.candidates]
            areas = shapely.area(shapely.intersection(share.area, boxes))
            for row, pixels in compress(zip(rows, areas), areas):
                in_window = share.candidates[windows == entries[row].window]
                clues = clues_by_class(self._ground.candidates[in_window], thresholds)
                counts = clues[:, FOUND]
                if entries[row].state == "done":
                    numbers = objects.classes[objects.fields["row"] == row]
                    counts = np.bincount(numbers, minlength=len(classes))
                yield zone, _Cell(row, pixels, clues, counts)


def _narrowed(
    sample: Sample, picks: Picks, visit_fit: Fit, cells: Sequence[_Cell]
) -> tuple[Sample, Picks, Fit]:
    """To the windows that touch a zone, and to what they hold of it."""
    size, classes = sample.counts.shape
    rows = np.array([cell.row for cell in cells], int)
    clues = np.reshape([cell.clues for cell in cells], (-1, classes, 3))
    counts = np.reshape([cell.counts for cell in cells], (-1, classes))
    is_drawn = rows < size
    drawn = rows[is_drawn]
    return (
        Sample(clues[is_drawn], counts[is_drawn], sample.inclusion[drawn], sample.skipped[drawn]),
        Picks(clues[~is_drawn], counts[~is_drawn], picks.lateness[rows[~is_drawn] - size]),
        visit_fit._replace(rates_without=visit_fit.rates_without[drawn]),
    )
