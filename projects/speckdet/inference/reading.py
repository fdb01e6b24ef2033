"""From a scene to the tiles that the network sees."""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely

from speckdet.errors import SpeckDetError
from speckdet.imagery.radiometry.nodata import fill_nodata
from speckdet.imagery.scene import StoredPixels, Window
from speckdet.imagery.view import View, resized
from speckdet.inference.options import Options
from speckdet.inference.tiling import ALIGNMENT, Tile, overlap_for, plan_tiles

DEFAULT_TILE = 1024
#: The largest window read at once from a scene that is being shrunk.
MAX_WINDOW = 4096


class SceneTile(NamedTuple):
    view: View
    tile: Tile
    number: int = 1  # among its scene's, from 1
    total: int = 1


class PreparedPixels(NamedTuple):
    values: np.ndarray  # (H, W, channels) at the model's resolution
    valid: np.ndarray | None  # over the same ground, at any resolution


def plan_scene_tiles(view: View, largest_side: float, options: Options) -> list[SceneTile]:
    side, overlap = _tile_and_overlap(largest_side, options)
    sizes, overlaps = zip(*(_in_scene_pixels(side, overlap, zoom) for zoom in view.zoom))
    tiles = plan_tiles(view.scene.width, view.scene.height, sizes, overlaps)
    if view.area is not None:  # One stays in any case, so that the scene has its result.
        beyond = max(view.scene.width, view.scene.height) + 1
        cores = np.clip([tile.core for tile in tiles], -1, beyond)
        touched = shapely.dwithin(view.area, shapely.box(*cores.T), tiles[0].margin)
        tiles = list(compress(tiles, touched)) or tiles[:1]
    return [SceneTile(view, tile, number, len(tiles)) for number, tile in enumerate(tiles, start=1)]


def read_tile(scene_tile: SceneTile) -> StoredPixels:
    view = scene_tile.view
    window = scene_tile.tile.window
    if window.width * window.height > MAX_WINDOW**2 and max(view.zoom) < 0.25:
        return _read_shrunk(view, window, factor=int(0.5 / max(view.zoom)))
    return view.read_ground(window)


def _read_shrunk(view: View, window: Window, factor: int) -> StoredPixels:
    """By strips, so that a scene of centimetres takes no more memory than one of metres."""
    width = -(-window.width // factor)
    rows = factor * max(1, 2**23 // (factor * window.width))
    strips = []
    masks = []
    for y in range(0, window.height, rows):
        strip = window._replace(y=window.y + y, height=min(rows, window.height - y))
        pixels, valid = view.read_ground(strip)
        size = (width, -(-strip.height // factor))
        filled = fill_nodata(pixels, valid)
        strips.append(
            resized(filled if filled.dtype == np.uint8 else filled.astype(np.float32), *size)
        )
        masks.append(np.ones(size[::-1], bool) if valid is None else valid[::factor, ::factor])
    valid = np.vstack(masks)
    return StoredPixels(np.vstack(strips), None if valid.all() else valid)


def prepare_tile(scene_tile: SceneTile, stored: StoredPixels) -> PreparedPixels | None:
    """None if it is all nodata. Any thread may do this."""
    if stored.valid is not None and not stored.valid.any():
        return None
    view = scene_tile.view
    width = max(1, round(scene_tile.tile.window.width * view.zoom[0]))
    height = max(1, round(scene_tile.tile.window.height * view.zoom[1]))
    return PreparedPixels(resized(view.prepare(stored), width, height), stored.valid)


def _tile_and_overlap(largest_side: float, options: Options) -> tuple[int, int]:
    """An overlap that is too small would cut objects in two, so it is raised."""
    overlap = max(overlap_for(largest_side), options.overlap or 0)
    tile = options.tile or max(DEFAULT_TILE, 3 * overlap)
    if overlap > tile - ALIGNMENT:
        raise SpeckDetError(
            f"A tile of {tile} px can't overlap by {overlap}, and this model's objects need at "
            f"least {overlap_for(largest_side)}. Make the tile {overlap + ALIGNMENT} px or more."
        )
    return tile, overlap


def _in_scene_pixels(tile: int, overlap: int, zoom: float) -> tuple[int, int]:
    overlap = math.ceil(overlap / zoom)
    if zoom < 1 and 4 * overlap <= MAX_WINDOW:
        return max(min(round(tile / zoom), MAX_WINDOW), 2 * overlap), overlap
    return max(round(tile / zoom), overlap + ALIGNMENT), overlap
