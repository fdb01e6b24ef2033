"""An ignored region of any shape as boxes, which is all that training and scoring know."""

from collections.abc import Iterator

import shapely

Corners = tuple[float, float, float, float]
#: In px. A shape this small is an object. Boxes overlap by this much, so that one holds it whole.
OBJECT_SIDE = 64
#: In px. The boxes reach at most about twice this far beyond the region.
TOLERANCE = 4


def cover(region: shapely.Geometry, width: int, height: int) -> list[Corners]:
    """Boxes that cover a region, given in px, as far as it lies on an image. Some may repeat."""
    x0, y0, x1, y1 = region.bounds
    if max(x1 - x0, y1 - y0) <= OBJECT_SIDE:
        return [region.bounds]
    return list(_cover(shapely.make_valid(region), (0, 0, width, height)))


def _cover(region: shapely.Geometry, within: Corners) -> Iterator[Corners]:
    part = region.intersection(shapely.box(*within)).buffer(0)  # without lines and points
    if part.is_empty:
        return
    if part.envelope.difference(part).buffer(-TOLERANCE).is_empty:
        yield part.bounds
        return
    x0, y0, x1, y1 = part.bounds
    side = max(x1 - x0, y1 - y0)
    half = (side + min(OBJECT_SIDE, side / 4)) / 2
    if x1 - x0 == side:
        halves = (x0, y0, x0 + half, y1), (x1 - half, y0, x1, y1)
    else:
        halves = (x0, y0, x1, y0 + half), (x0, y1 - half, x1, y1)
    for corners in halves:
        yield from _cover(part, corners)
