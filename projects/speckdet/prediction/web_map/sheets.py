"""What the page's script draws. A sheet is the map of one visit, or its plain pictures."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from speckdet.prediction.rings import pixel_rings
from speckdet.prediction.survey import CountedInput
from speckdet.prediction.web_map.layout import GroundFrame, Placement, contact_sheet
from speckdet.prediction.web_map.pyramid import Tile

#: Places and sizes are stored in whole steps of this share of the map's unit.
STEP = 1 / 8


class Sheet(NamedTuple):
    visit: str
    inputs: list[CountedInput]
    placements: list[Placement]
    metres: float | None  # in a unit; None for plain pictures


def sheets_of(visit: str, inputs: Sequence[CountedInput], frame: GroundFrame | None) -> list[Sheet]:
    maps = [each for each in inputs if each.view.scene.resolution]
    pictures = [each for each in inputs if not each.view.scene.resolution]
    sheets = []
    if maps and frame:
        placements = [frame.placement(each.view.scene) for each in maps]
        sheets.append(Sheet(visit, maps, placements, frame.metres))
    if pictures:
        placements = contact_sheet([each.view.scene for each in pictures])
        sheets.append(Sheet(visit, pictures, placements, None))
    return sheets


def packed_objects(sheet: Sheet, share: float) -> str:
    """A random `share` of its objects, as deflated columns of 32-bit numbers: x and y as steps from
    the object before, length, width, angle, class and score. Each number's four bytes stand apart,
    which packs far better.
    """
    random = np.random.default_rng(0)
    tables = []
    for each, place in zip(sheet.inputs, sheet.placements):
        found = each.found[random.random(len(each.found)) < share]
        corners = place(pixel_rings(found, each.view.scene.aspect)[:, :4])
        along = corners[:, -1] - corners[:, 0]
        across = corners[:, min(1, corners.shape[1] - 1)] - corners[:, 0]
        sizes = np.linalg.norm([along, across], axis=2)
        angles = np.degrees(np.arctan2(along[:, 1], along[:, 0])).round() % 180
        lengths = np.vstack([corners.mean(axis=1).T, sizes]) / STEP
        tables.append(np.vstack([lengths, angles, found.classes, 100 * found.scores]))
    table = np.hstack(tables).round().astype("<i4")
    table = table[:, np.lexsort([table[0], table[1] // 256])]
    table[:2] = np.diff(table[:2], prepend=0)
    planes = table.ravel().view(np.uint8).reshape(-1, 4).T
    return base64.b64encode(zlib.compress(planes.tobytes())).decode()


def described_input(each: CountedInput, place: Placement) -> dict[str, Any]:
    ring = np.array(each.ground.envelope.exterior.coords)
    return {
        "name": each.view.scene.path.name,
        "count": len(each.found),
        "bounds": _bounds(place(ring)),
    }


def described_tile(tile: Tile, place: Placement) -> dict[str, Any]:
    """Its `matrix` takes the unit square to its place, as a canvas's `transform` does."""
    left, top, right, bottom = tile.window.bounds
    corners = place(np.array([[left, top], [right, top], [left, bottom], [right, bottom]], float))
    origin, across, down, _ = corners
    pixels = tile.window.width / 2**tile.key.level
    return {
        "matrix": np.concatenate([across - origin, down - origin, origin]).round(2).tolist(),
        "pixel": round(float(np.linalg.norm(across - origin)) / pixels, 3),
        "top": tile.is_top,
        "webp": base64.b64encode(tile.webp).decode(),
    }


def _bounds(points: np.ndarray) -> list[float]:
    return np.concatenate([points.min(axis=0), points.max(axis=0)]).round(1).tolist()
