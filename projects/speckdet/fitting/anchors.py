"""Anchors fitted to the training objects."""

import numpy as np

from speckdet.fitting.objects import TrainingObjects


def fit_anchor_sizes(objects: TrainingObjects, levels: int, per_level: int) -> list[list[float]]:
    """(levels, per_level) sides of squares, in even ratios from the small objects to the large.

    The steps are at least 1.3-fold, so that a set of one size still gets distinct anchors. The
    first stays near enough to the smallest object, down to 2 px, for a matcher to pair them.
    """
    sides = objects.sides
    count = levels * per_level
    small, large = np.percentile(np.sqrt(sides.prod(axis=1)), [15, 97])
    small = min(small, 4.5 * max(2, sides.min()))
    sizes = np.geomspace(small, max(large, small * 1.3 ** (count - 1)), count)
    return sizes.round(1).reshape(levels, per_level).tolist()


def fit_anchor_shapes(
    objects: TrainingObjects, levels: int, per_level: int
) -> list[list[list[float]]]:
    """(levels, per_level, 2) widths and heights by k-means, smallest first.

    It clusters logarithms, since anchors are matched by ratio, and starts from quantiles of area,
    so the result needs no seed.
    """
    sides = objects.sides
    count = levels * per_level
    points = np.log(sides[:: -(-len(sides) // 20_000)])
    by_area = points[np.argsort(points.sum(axis=1), kind="stable")]
    means = by_area[((np.arange(count) + 0.5) / count * len(points)).astype(int)]
    for _ in range(30):
        nearest = ((points[:, None] - means) ** 2).sum(axis=2).argmin(axis=1)
        for cluster in np.unique(nearest):
            means[cluster] = points[nearest == cluster].mean(axis=0)
    shapes = np.exp(means[np.argsort(means.sum(axis=1), kind="stable")])
    return shapes.round(2).reshape(levels, per_level, 2).tolist()
