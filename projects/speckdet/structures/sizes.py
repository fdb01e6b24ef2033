"""The AI-TOD benchmark's size classes."""

import numpy as np

#: Least and greatest area in px². When scoring, both bounds belong to the class.
AREA_RANGES = {"vt": (0, 8**2), "t": (8**2, 16**2), "s": (16**2, 32**2), "m": (32**2, 1e10)}
SIZE_NAMES = {"vt": "very tiny", "t": "tiny", "s": "small", "m": "medium"}


def count_by_size(areas: np.ndarray) -> dict[str, int]:
    """Each object is counted once: on a boundary, in the smaller class."""
    upper = [high for _, high in AREA_RANGES.values()][:-1]
    counts = np.bincount(np.searchsorted(upper, areas), minlength=len(AREA_RANGES))
    return dict(zip(AREA_RANGES, counts.tolist()))
