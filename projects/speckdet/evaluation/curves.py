"""What the matching of boxes and of points share: all images in one table, and precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from speckdet.structures.detections import Detections
from speckdet.structures.groups import stable_order
from speckdet.structures.labels import ANY_CLASS, Labels
from speckdet.structures.neighbours import points_in_boxes
from speckdet.structures.shapes import Shapes

_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Matches:
    """
    T: the IoU thresholds. R: 101 recalls. K: classes. A: all sizes, then each size class.
    M: the detection limits. D and G: the detections and labels of all images, in the order given.
    For points, T, A and M are 1.

    Attributes:
        precision: (T, R, K, A), and recall: (T, K, A, M); NaN where there is no object.
        counted: (D,) whether a detection counts at IoU 0.5: within the limit, and not ignored.
        partner: (D,) the index among G of the object that it hits, or -1.
        iou: (D,) with that object, or 0. For points, a hit has 1.
    """

    precision: np.ndarray
    recall: np.ndarray
    counted: np.ndarray
    partner: np.ndarray
    iou: np.ndarray


class ImageTable(NamedTuple):
    """The labels of all images, and their detections by class and best first."""

    labels: Labels
    label_images: np.ndarray
    found: Detections
    images: np.ndarray
    ranks: np.ndarray  # of each detection in its image and class, from 0
    places: np.ndarray  # of each among all that were given
    total: int
    num_classes: int

    @classmethod
    def of(
        cls, truth: Sequence[Labels], found: Sequence[Detections], num_classes: int, limit: float
    ) -> Self:
        """Earlier images win ties in score. Detections beyond the limit are left out."""
        labels = Labels.join(truth)
        everything = Detections.join(found)
        label_images = image_numbers(truth)
        images = image_numbers(found)
        classes = everything.classes.astype(np.min_scalar_type(num_classes))  # Sorted by radix.
        order = np.lexsort((-everything.scores, classes))
        groups = (images * num_classes + classes)[order]
        by_group = stable_order(groups)
        sizes = np.bincount(groups)
        ranks = np.empty_like(order)
        ranks[by_group] = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
        order = order[ranks < limit]
        ranks = ranks[ranks < limit]
        kept = everything[order].as_kind(labels.kind)
        return cls(
            labels, label_images, kept, images[order], ranks, order, len(everything), num_classes
        )

    def objects_in(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a detection and an object of its image and class, centred in its row of
        `boxes`.
        """
        objects = np.flatnonzero(~self.labels.ignored)
        groups = self.label_images * self.num_classes + self.labels.classes
        found_groups = self.images * self.num_classes + self.found.classes
        order = stable_order(found_groups)  # Searching in order is several times as fast.
        rows, columns = points_in_boxes(
            self.labels.centres[objects], groups[objects], boxes.take(order, 0), found_groups[order]
        )
        return order[rows], objects[columns]

    def in_regions(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a detection and a region that ignores its class, in whose row of `boxes` it
        is.
        """
        regions = np.flatnonzero(self.labels.ignored)
        columns, rows = points_in_boxes(
            self.found.centres, self.images, boxes[regions], self.label_images[regions]
        )
        classes = self.labels.classes[regions[columns]]
        fitting = (classes == ANY_CLASS) | (classes == self.found.classes[rows])
        return rows[fitting], regions[columns[fitting]]

    def in_given_order(
        self, counted: np.ndarray, hits: np.ndarray, objects: np.ndarray, iou: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `counted`, `partner` and `iou` of `Matches`."""
        all_counted = np.zeros(self.total, bool)
        all_counted[self.places] = counted
        partners = np.full(self.total, -1)
        partners[self.places[hits]] = objects
        ious = np.zeros(self.total)
        ious[self.places[hits]] = np.minimum(iou, 1)
        return all_counted, partners, ious


def image_numbers(per_image: Sequence[Shapes]) -> np.ndarray:
    """The image of each shape, once they are joined."""
    return np.repeat(np.arange(len(per_image)), [len(shapes) for shapes in per_image])


def precision_curves(
    classes: np.ndarray, hits: np.ndarray, counted: np.ndarray, objects: np.ndarray
) -> np.ndarray:
    """(R, K): the best precision from each recall on.

    Args:
        classes, counted: Of the detections, by class and best first.
        hits: Rows among them, rising.
        objects: (K,) how many each class has.
    """
    reported = np.flatnonzero(counted)
    starts = np.searchsorted(classes, np.arange(len(objects) + 1))
    places = np.searchsorted(reported, hits)
    bounds = np.searchsorted(hits, starts)
    curves = np.full((len(_RECALLS), len(objects)), np.nan)
    for k in np.flatnonzero(objects):
        seen = places[bounds[k] : bounds[k + 1]] - np.searchsorted(reported, starts[k]) + 1
        true = np.arange(1, len(seen) + 1)
        best = np.maximum.accumulate(np.append(true / seen, 0)[::-1])[::-1]
        curves[:, k] = best[np.searchsorted(true / objects[k], _RECALLS)]
    return curves
