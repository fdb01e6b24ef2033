"""How large the objects behind points are taken to be."""

from collections.abc import Iterable

import numpy as np
import shapely

#: In px: the least side and the greatest.
_SIDES = (6, 32)
_SAMPLE = 2000


def point_side(images: Iterable[np.ndarray]) -> float:
    """From each image's (N, 2) points. Objects that stand close together can't be larger than the
    gaps between them.
    """
    gaps = [np.full(1, np.inf)]
    for points in images:
        shapes = shapely.points(points)
        tried = shapes[:: len(shapes) // _SAMPLE + 1]
        _, own = shapely.STRtree(shapes).query_nearest(
            tried, return_distance=True, exclusive=True, all_matches=False
        )
        gaps.append(own)
    return float(np.clip(1.5 * np.percentile(np.concatenate(gaps), 20, method="lower"), *_SIDES))
