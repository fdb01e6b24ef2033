"""A visit's estimate for each zone, from what its windows hold of that zone."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from speckdet.counting.clues import FOUND, clues_by_class
from speckdet.counting.estimate import Estimate, Picks, Sample, estimate, fit
from speckdet.data.discovery.review_record import Entry, Header
from speckdet.imagery.geo.areas import Area, rows_in_areas
from speckdet.imagery.geo.footprints import outline, polygons_of
from speckdet.review.ground import Ground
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
        rates = fit(sample)
        shares = defaultdict(list)
        cells = defaultdict(list)
        for scene in self._ground.scenes:
            if scene.visit == tally.visit:
                for zone, share in self._shares[scene.number].items():
                    shares[zone].append(share)
                for zone, cell in self._cells(scene.number, entries, tally.thresholds):
                    cells[zone].append(cell)

        results: list[Estimate | None] = [None] * len(self._zones)
        classes = len(tally.thresholds)
        for zone, pieces in shares.items():
            candidates = self._ground.candidates[np.concatenate([p.candidates for p in pieces])]
            rows = np.array([cell.row for cell in cells[zone]], int)
            clues = np.reshape([cell.clues for cell in cells[zone]], (-1, classes, 3))
            counts = np.reshape([cell.counts for cell in cells[zone]], (-1, classes))
            is_drawn = rows < len(drawn)
            ours = rows[is_drawn]
            unseen = sum(p.area.area for p in pieces) - sum(cell.pixels for cell in cells[zone])
            results[zone] = estimate(
                clues_by_class(candidates, tally.thresholds),
                Sample(
                    clues[is_drawn], counts[is_drawn], sample.inclusion[ours], sample.skipped[ours]
                ),
                Picks(
                    clues[~is_drawn],
                    counts[~is_drawn],
                    picks.lateness[rows[~is_drawn] - len(drawn)],
                ),
                rates._replace(rates_without=rates.rates_without[ours]),
                whole=unseen < 1 or len(entries) == tally.window_count,
            )
        return results

    @cached_property
    def _shares(self) -> list[dict[int, _Share]]:
        """For each scene, by zone."""
        shares = []
        for scene in self._ground.scenes:
            place = scene.view.scene
            counted = outline(place) if scene.area is None else scene.area
            rows = self._ground.rows(*self._ground.grid.starts[scene.number : scene.number + 2])
            inside = rows_in_areas(self._ground.candidates[rows], place, self._zones, counted)
            areas = {zone: self._zones[zone].on(place).intersection(counted) for zone in inside}
            shares.append(
                {
                    zone: _Share(polygons_of(areas[zone]), rows.start + inside[zone])
                    for zone in inside
                }
            )
        return shares

    def _cells(
        self, scene: int, entries: Sequence[Entry], thresholds: list[float]
    ) -> list[tuple[int, _Cell]]:
        """Of the reviewed windows on one scene, each with its zone."""
        rows = [row for row, entry in enumerate(entries) if entry.scene == scene]
        if not rows:
            return []
        classes = self._header.classes
        found = [objects_of(entries[row], classes, self._header.shape) for row in rows]
        owners = np.repeat(rows, list(map(len, found)))
        labels = Detections.join(found)
        labelled = rows_in_areas(labels, self._ground.scenes[scene].view.scene, self._zones)
        boxes = shapely.box(*np.transpose([entries[row].bounds for row in rows]))
        cells = []
        for zone, share in self._shares[scene].items():
            inside = labelled.get(zone, np.zeros(0, int))
            windows = self._ground.windows[share.candidates]
            for row, pixels in zip(rows, shapely.area(shapely.intersection(share.area, boxes))):
                if not pixels:
                    continue
                candidates = self._ground.candidates[
                    share.candidates[windows == entries[row].window]
                ]
                clues = clues_by_class(candidates, thresholds)
                counts = np.bincount(
                    labels.classes[inside[owners[inside] == row]], minlength=len(classes)
                )
                is_done = entries[row].state == "done"
                cells.append(
                    (zone, _Cell(row, pixels, clues, counts if is_done else clues[:, FOUND]))
                )
        return cells
