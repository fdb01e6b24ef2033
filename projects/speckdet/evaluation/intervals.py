"""95 % intervals for the scores for counting.

Objects come in clusters, so what is resampled is a unit of ground: an image, or a block of one.
A tally is (units, 3): the hits, false alarms and misses in each.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from speckdet.evaluation.verdicts import Verdicts
from speckdet.structures.shapes import Shapes
from speckdet.words import counted

#: Each figure is a share, of two weighted sums of the hits, false alarms and misses. For the count
#: it is reported / (reported + objects).
_SHARES = {
    "precision": ((1, 0, 0), (1, 1, 0)),
    "recall": ((1, 0, 0), (1, 0, 1)),
    "F1": ((2, 0, 0), (2, 1, 1)),
    "count_error": ((1, 1, 0), (2, 1, 1)),
}
#: An image with more than this share of all ground is cut into blocks.
_LARGE_SHARE = 0.3
#: It gets its share of this many blocks, where they can be this many px wide. Small blocks are too
#: like their neighbours to count as more evidence, so only a large scene gets many.
_BLOCKS_AND_SIDES = ((8, 128), (32, 384))
_MOST_BLOCKS = _BLOCKS_AND_SIDES[-1][0]
#: A few units often lack the rare crowded one that decides the whole. This, over the cube of their
#: number, is added to their spread; it has no effect from about 20 on. Chosen by simulation.
_UNSEEN = 0.5
#: A score means little with fewer objects, or with an interval of F1 that is wider, in points.
LEAST_OBJECTS = 50
WIDEST_INTERVAL = 20


class Outcomes(NamedTuple):
    """One row for each hit, false alarm and miss."""

    units: np.ndarray
    classes: np.ndarray
    columns: np.ndarray  # of a tally

    @classmethod
    def of(cls, verdicts: Verdicts, thresholds: Sequence[float], areas: Sequence[float]) -> Self:
        """`areas` is the ground of each image."""
        by_column = [
            verdicts.hits(thresholds),
            verdicts.false_alarms(thresholds),
            verdicts.misses(thresholds),
        ]
        units = _units(by_column, np.divide(areas, sum(areas)))
        classes = np.concatenate([shapes.fields["classes"] for shapes in by_column])
        return cls(units, classes, np.repeat(range(3), [len(shapes) for shapes in by_column]))

    def tally(self, class_number: int | None = None) -> np.ndarray:
        """Of one class or of all. Units with none of the three say nothing, and are left out."""
        chosen = slice(None) if class_number is None else self.classes == class_number
        units, rows = np.unique(self.units[chosen], return_inverse=True)
        return np.bincount(3 * rows + self.columns[chosen], minlength=3 * len(units)).reshape(-1, 3)


def _units(by_column: Sequence[Shapes], shares: np.ndarray) -> np.ndarray:
    images = np.concatenate([shapes.fields["image"] for shapes in by_column])
    centres = np.vstack([shapes.centres for shapes in by_column])
    units = images * _MOST_BLOCKS
    for image in np.flatnonzero(shares > _LARGE_SHARE):
        blocks = [np.flatnonzero(images == image)]
        for count, least_side in _BLOCKS_AND_SIDES:
            blocks = _halved(blocks, centres, round(shares[image] * count), least_side)
        for number, rows in enumerate(blocks):
            units[rows] += number
    return units


def _halved(
    blocks: list[np.ndarray], points: np.ndarray, count: int, least_side: float
) -> list[np.ndarray]:
    """A block is rows of `points`. The fullest that is large enough is halved, up to `count`."""
    blocks = [rows for rows in blocks if len(rows)]
    too_small: list[np.ndarray] = []
    while blocks and len(blocks) + len(too_small) < count:
        blocks.sort(key=len)
        rows = blocks.pop()
        sides = np.ptp(points[rows], axis=0)
        if sides.max() < 2 * least_side:
            too_small.append(rows)
            continue
        along = points[rows, sides.argmax()]
        is_first = along < along.min() + sides.max() / 2
        blocks += [rows[is_first], rows[~is_first]]
    return blocks + too_small


def intervals(tally: np.ndarray) -> dict[str, list[float] | None]:
    """The low and high end for each figure, in percent. None where the figure is undefined."""
    hits, false_alarms, misses = tally.sum(axis=0)
    result: dict[str, list[float] | None] = dict.fromkeys(_SHARES)
    if hits + false_alarms:
        result["precision"] = (100 * _interval(tally, "precision")).tolist()
    if hits + false_alarms + misses:
        result["F1"] = (100 * _interval(tally, "F1")).tolist()
    if hits + misses:
        result["recall"] = (100 * _interval(tally, "recall")).tolist()
        shares = _interval(tally, "count_error")
        result["count_error"] = (100 * (shares / (1 - shares) - 1)).tolist()
    return result


def _interval(tally: np.ndarray, figure: str, growth: float = 1) -> np.ndarray:
    """Wilson's interval of a share, with the variance from leaving out each unit in turn (the
    jackknife), as it would be with `growth` times as many such units.
    """
    above, below = np.array(_SHARES[figure])
    totals = tally.sum(axis=0)
    share = totals @ above / (totals @ below)

    # With half an object more of each kind, even a sample without mistakes has a spread.
    padded = totals + 0.5
    usual = padded @ above / (padded @ below)
    others = padded - tally
    of_units = (len(tally) - 1) * np.var(others @ above / (others @ below))
    of_objects = padded @ (above - usual * below) ** 2 / (padded @ below) ** 2
    spread = max(of_units, of_objects) / (usual * (1 - usual)) / growth
    spread += _UNSEEN / (growth * len(tally)) ** 3

    sizes = tally.sum(axis=1)
    effective_units = growth * sizes.sum() ** 2 / (sizes**2).sum()  # Kish's: a few may dominate.
    weight = _student_t(effective_units) ** 2 * spread
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    ends = (share + weight / 2 + np.array([-reach, reach])) / (1 + weight)
    return ends.clip([0, share], [share, 1])  # Rounding may put an end past the share.


def _student_t(degrees: float) -> float:
    """Its 97.5 % point, by the series in Abramowitz and Stegun, 26.7.5."""
    return float(np.polyval([1.5895, 2.5558, 2.8225, 2.3723, 1.96], 1 / degrees))


def objects_needed(tally: np.ndarray) -> int:
    """About how many more labelled objects, on as much more ground, would make the score mean
    something. 0 if it does.
    """
    objects = int(tally[:, [0, 2]].sum())
    if not objects:
        return LEAST_OBJECTS
    growth = max(1, LEAST_OBJECTS / objects)
    while 100 * np.ptp(_interval(tally, "F1", growth)) > WIDEST_INTERVAL:
        growth *= 1.05
    more = round(objects * (growth - 1), 6)
    step = 10 ** max(1, len(str(int(more))) - 2)
    return step * math.ceil(more / step)


def caution(tally: np.ndarray) -> str | None:
    """What to say before a score that rests on too little."""
    if not (needed := objects_needed(tally)):
        return None
    objects = tally[:, [0, 2]].sum()
    return (
        f"This score means little: it rests on {counted(objects, 'object')} in "
        f"{counted(len(tally), 'piece')} of ground. It would take about {needed:,} more labelled "
        f"objects, on other ground, to know F1 to within {WIDEST_INTERVAL // 2} points."
    )
