"""How large the objects behind points are taken to be."""

from collections.abc import Iterable

import numpy as np
import shapely

#: In px: the least side and the greatest.
_SIDES = (6, 32)
_SAMPLE = 2000


def point_side(gaps: np.ndarray) -> float:
    """Objects that stand close together can't be much larger than the gaps between them."""
    return float(np.clip(1.5 * np.percentile(gaps, 20, method="lower"), *_SIDES))


def point_gaps(images: Iterable[np.ndarray]) -> np.ndarray:
    """From each image's (N, 2) points, how far they are from their nearest neighbours."""
    gaps = [np.full(1, np.inf)]
    for points in images:
        shapes = shapely.points(points)
        tried = shapes[:: len(shapes) // _SAMPLE + 1]
        _, distances = shapely.STRtree(shapes).query_nearest(
            tried, return_distance=True, exclusive=True, all_matches=False
        )
        gaps.append(distances)
    return np.concatenate(gaps)
