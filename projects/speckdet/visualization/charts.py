"""Line charts, laid out as coordinates for the report's SVG."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

#: The plot's edges, in a view box of 340 x 210.
LEFT, RIGHT, TOP, BOTTOM = 42, 326, 10, 174
MAX_POINTS = 200
_COLOURS = ["#2f7ed8", "#e8710a", "#1e9e5a", "#d93a5c", "#8e5bd0", "#00a2b3", "#a87c00", "#7a869a"]
_DASHES = ["none", "6 3", "2 3", "8 3 2 3", "12 3"]


def line_chart(
    title: str, x_name: str, lines: Mapping[str, np.ndarray], top: float | None = None
) -> dict[str, Any]:
    """`lines` are (N, 2) points by name. Both axes start at 0, and end at `top` if it is given."""
    lines = {name: _thinned(points) for name, points in lines.items() if len(points)}
    ends = np.vstack([[1e-9, 1e-9], *lines.values()]).max(axis=0) if top is None else [top, top]
    x_ticks, y_ticks = (MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, end) for end in ends)

    def place(points: np.ndarray) -> np.ndarray:
        shares = points / [x_ticks[-1], y_ticks[-1]]
        return (shares * [RIGHT - LEFT, TOP - BOTTOM] + [LEFT, BOTTOM]).round(1)

    return {
        "title": title,
        "x_name": x_name,
        "edges": (LEFT, RIGHT, BOTTOM),
        "x_ticks": [(place(np.array([tick, 0]))[0], f"{tick:g}") for tick in x_ticks],
        "y_ticks": [(place(np.array([0, tick]))[1], f"{tick:g}") for tick in y_ticks],
        "lines": [
            {
                "name": name,
                "colour": _COLOURS[i % len(_COLOURS)],
                "dashes": _DASHES[i // len(_COLOURS) % len(_DASHES)],
                "points": place(points).tolist(),
            }
            for i, (name, points) in enumerate(lines.items())
        ],
    }


def _thinned(points: np.ndarray) -> np.ndarray:
    if len(points) <= MAX_POINTS:
        return points
    return np.array([run.mean(axis=0) for run in np.array_split(points, MAX_POINTS)])
