"""Estimates as the plain values that `speckdet count --json` prints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from speckdet import __version__
from speckdet.counting.estimate import LEAST_WINDOWS, Estimate, precision
from speckdet.review.folder import Subject
from speckdet.review.tally import Tally
from speckdet.review.zones import ZoneCounter

_MOST_POINTS = 100


def figures(
    subject: Subject, names: Sequence[str], tallies: Sequence[Tally], zones: ZoneCounter | None
) -> dict[str, Any]:
    """`names` are those of the visits. Several visits have no total over them."""
    classes = subject.header.classes
    visits = []
    for name, tally in zip(names, tallies):
        entries = tally.entries()
        drawn = [entry for entry in entries if entry.purpose == "count"]
        least = min(LEAST_WINDOWS, tally.window_count)
        visit = {
            "name": name,
            **_totals(tally.estimate() if tally.window_count else None, classes, least),
            "skipped": sum(entry.state == "skipped" for entry in drawn),
            "picked": sum(e.purpose != "count" and e.state == "done" for e in entries),
            "out_of_turn": len(drawn) - tally.size,
            "all_windows": tally.window_count,
        }
        by_zone = zip(subject.zones, zones.estimates(tally) if zones else [])
        visit["zones"] = [
            {"name": zone.name, **_totals(each, classes, least)} for zone, each in by_zone
        ]
        visits.append(visit)
    only = visits[0] if len(visits) == 1 else {}
    return {
        **{key: only.get(key) for key in ("counts", "estimates", "all")},
        "visits": visits,
        **{key: sum(visit[key] for visit in visits) for key in ("windows", "skipped", "picked")},
        "least_windows": LEAST_WINDOWS,
        "model": subject.header.model.name,
        "thresholds": dict(zip(classes, tallies[0].thresholds)),
        "version": __version__,
    }


def history(tally: Tally, column: int) -> list[dict[str, Any]]:
    sizes = np.linspace(1, tally.size, min(tally.size, _MOST_POINTS)).round().astype(int)
    return [_figure(tally.estimate(size), column) for size in sizes.tolist()]


def _totals(estimate: Estimate | None, classes: list[str], least: int) -> dict[str, Any]:
    if estimate is None:
        note = "the inputs show none of it"
        return {"counts": None, "estimates": None, "all": None, "windows": 0, "note": note}
    by_class = {name: _figure(estimate, column) for column, name in enumerate(classes)}
    reached = precision(estimate)
    too_few = f"too few windows for an interval: {estimate.windows} of {least}"
    return {
        "counts": {name: round(figure["total"]) for name, figure in by_class.items()},
        "estimates": by_class,
        "all": {**_figure(estimate, -1), "precision": reached and round(reached, 4)},
        "windows": estimate.windows,
        "note": too_few if estimate.low is None else None,
    }


def _figure(estimate: Estimate, column: int) -> dict[str, Any]:
    return {
        "total": round(float(estimate.total[column]), 1),
        "low": None if estimate.low is None else round(float(estimate.low[column]), 1),
        "high": None if estimate.high is None else round(float(estimate.high[column]), 1),
        "windows": estimate.windows,
        "model": round(float(estimate.model[column])),
    }
