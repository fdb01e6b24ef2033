"""Matching points one to one: as many pairs as there can be, and of those the nearest."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from itertools import islice

import numpy as np

from speckdet.evaluation.curves import ImageTable, Matches, precision_curves
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # detections, objects and distances
#: How many pairs a search for a free object looks at, and a search for the nearest pairs. Only a
#: crowd that is denser than the match distance reaches these, and they keep its time linear.
_MOST_MOVED = 1000
_MOST_SEARCHED = 100


def match_points(
    truth: Sequence[Labels], found: Sequence[Detections], num_classes: int, distance: float
) -> Matches:
    """At every threshold, the hits are as many as the detections above it can have."""
    table = ImageTable.of(truth, found, num_classes, np.inf)
    gains, _ = _most_pairs(_pairs(table, distance), len(table.found), len(table.labels))
    hits = np.flatnonzero(gains >= 0)
    counted = np.ones(len(gains), bool)
    counted[table.in_regions(table.labels.grown(distance).boxes)[0]] = False
    counted[hits] = True
    objects = np.bincount(table.labels.objects.classes, minlength=num_classes)
    precision = precision_curves(table.found.classes, hits, counted, objects)
    recall = np.bincount(table.found.classes[hits], minlength=num_classes) / np.where(
        objects, objects, np.nan
    )
    return Matches(
        precision[None, ..., None],
        recall[None, :, None, None],
        *table.in_given_order(counted, hits, gains[hits], 1.0),
    )


def hit_distances(
    truth: Sequence[Labels], found: Sequence[Detections], num_classes: int, distance: float
) -> np.ndarray:
    """Those of the pairs in the best matching: of the largest, the one whose sum is least."""
    table = ImageTable.of(truth, found, num_classes, np.inf)
    rows, columns, distances = pairs = _pairs(table, distance)
    _, contested = _most_pairs(pairs, len(table.found), len(table.labels))
    # In every largest matching, each contested object has a detection that can reach no other
    # kind, and each other detection has another object. So neither search can fail.
    has_choice = np.isin(rows, rows[~contested[columns]])
    first = ~has_choice
    second = ~contested[columns]
    return np.array(
        _nearest_pairs(columns[first], rows[first], distances[first])
        + _nearest_pairs(rows[second], columns[second], distances[second])
    )


def _pairs(table: ImageTable, distance: float) -> Pairs:
    """By detection, nearest first."""
    rows, columns = table.objects_in(table.found.grown(distance).boxes)
    apart = np.linalg.norm(table.found.centres[rows] - table.labels.centres[columns], axis=1)
    near = np.flatnonzero(apart <= distance + 1e-9)
    near = near[np.lexsort((apart[near], rows[near]))]
    return rows[near], columns[near], apart[near]


def _most_pairs(pairs: Pairs, detections: int, objects: int) -> tuple[np.ndarray, np.ndarray]:
    """Each detection in turn takes a free object, and may move earlier ones to others for that.

    Returns the object that each gains, or -1, and which objects a search reached in vain.
    """
    starts = np.searchsorted(pairs[0], np.arange(detections + 1)).tolist()
    reachable = pairs[1].tolist()
    owners = [-1] * objects
    partners = [-1] * detections
    gains = [-1] * detections
    contested = [False] * objects
    for start in np.unique(pairs[0]).tolist():
        reached_from = {}
        queue = [start]
        free = -1
        for row in islice(queue, _MOST_MOVED):
            for column in reachable[starts[row] : starts[row + 1]]:
                if not (contested[column] or column in reached_from):
                    reached_from[column] = row
                    if owners[column] < 0:
                        free = column
                        break
                    queue.append(owners[column])
            if free >= 0:
                break
        else:  # No later search can find a way through these either.
            for column in reached_from:
                contested[column] = True
        gains[start] = free
        while free >= 0:
            owners[free] = row = reached_from[free]
            partners[row], free = free, partners[row]
    return np.array(gains, int), np.array(contested, bool)


def _nearest_pairs(rows: np.ndarray, columns: np.ndarray, distances: np.ndarray) -> list[float]:
    """Gives every row a column, with the least sum, by the Hungarian method's shortest paths.

    A row whose search is too long is left out.
    """
    options = defaultdict(list)
    for row, column, distance in zip(rows.tolist(), columns.tolist(), distances.tolist()):
        options[row].append((column, distance))
    prices = [0.0] * (columns.max(initial=0) + 1)
    owners = dict[int, int]()
    assigned: dict[int, tuple[int, float]] = {}
    for start, choices in options.items():
        heap = [
            (distance + prices[column], column, start, distance) for column, distance in choices
        ]
        heapify(heap)
        settled: dict[int, tuple[float, int, float]] = {}
        while heap and len(settled) < _MOST_SEARCHED:
            cost, column, row, distance = heappop(heap)
            if column not in settled:
                settled[column] = cost, row, distance
                if (row := owners.get(column, -1)) < 0:
                    break
                base = cost - assigned[row][1] - prices[column]
                for other, distance in options[row]:
                    if other not in settled:
                        heappush(heap, (base + distance + prices[other], other, row, distance))
        else:
            continue
        for other, (reached_at, _, _) in settled.items():
            prices[other] += cost - reached_at
        while column >= 0:
            _, row, distance = settled[column]
            owners[column] = row
            before = assigned.get(row, (-1, 0.0))[0]
            assigned[row] = (column, distance)
            column = before
    return [distance for _, distance in assigned.values()]
