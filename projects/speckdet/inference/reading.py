"""From a scene to the tiles that the network sees."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely

from speckdet.errors import SpeckDetError
from speckdet.imagery.radiometry.nodata import fill_nodata
from speckdet.imagery.scene import Scene, StoredPixels, Window
from speckdet.imagery.view import View, resized
from speckdet.inference.options import Options
from speckdet.inference.tiling import ALIGNMENT, Tile, overlap_for, plan_tiles

DEFAULT_TILE = 1024
#: In the model's px. From here on a scene has enough tiles for all threads, even of a larger side.
_LARGE_SCENE = 2**24
#: The largest window read at once from a scene that is being shrunk.
MAX_WINDOW = 4096
#: What is kept of decoded pixels, for the look around a tile that finds nodata's extent.
_SPARE_BYTES = 2**24


class SceneTile(NamedTuple):
    view: View
    tile: Tile
    #: Where its pixels are read, in `view.reduced`.
    window: Window
    number: int  # among its scene's, from 1
    total: int


class PreparedPixels(NamedTuple):
    values: np.ndarray  # (H, W, channels) at the model's resolution
    valid: np.ndarray | None  # over the same ground, at any resolution


def plan_scene_tiles(
    view: View, largest_side: float, options: Options, large_tile: int = DEFAULT_TILE
) -> list[SceneTile]:
    """`large_tile` is the side that the network can afford, which wastes less on overlaps."""
    is_large = view.scene.width * view.scene.height * math.prod(view.zoom) >= _LARGE_SCENE
    side, overlap = _tile_and_overlap(
        largest_side, options, large_tile if is_large else DEFAULT_TILE
    )
    source = view.reduced.scene
    sizes, overlaps = zip(*(_in_scene_pixels(side, overlap, zoom) for zoom in view.reduced.zoom))
    in_source = plan_tiles(source.width, source.height, sizes, overlaps)
    tiles = [(_scaled(tile, source, view.scene), tile.window) for tile in in_source]
    if view.area is not None:  # One stays in any case, so that the scene has its result.
        beyond = max(view.scene.width, view.scene.height) + 1
        cores = np.clip([tile.core for tile, _ in tiles], -1, beyond)
        touched = shapely.dwithin(view.area, shapely.box(*cores.T), tiles[0][0].margin)
        tiles = list(compress(tiles, touched)) or tiles[:1]
    return [
        SceneTile(view, tile, window, number, len(tiles))
        for number, (tile, window) in enumerate(tiles, start=1)
    ]


def _scaled(tile: Tile, source: Scene, target: Scene) -> Tile:
    across, down = target.width / source.width, target.height / source.height
    left, top, right, bottom = tile.core
    core = left * across, top * down, right * across, bottom * down
    return Tile(tile.window.scaled(source, target), core, tile.margin * across)


def expect_tiles(tiles: Sequence[SceneTile]) -> None:
    """Tell their scene that they will be read, in this order."""
    if tiles:
        view = tiles[0].view.reduced
        windows = [strip for tile in tiles for strip in _strips(view, tile.window)]
        view.scene.expect(windows, view.bands_read, _SPARE_BYTES)


def read_tile(scene_tile: SceneTile) -> StoredPixels:
    view = scene_tile.view.reduced
    window = scene_tile.window
    factor = _shrinking(view, window)
    if factor == 1:
        return view.read_ground(window)
    strips = []
    masks = []
    for strip in _strips(view, window):
        pixels, valid = view.read_ground(strip)
        size = (-(-strip.width // factor), -(-strip.height // factor))
        filled = fill_nodata(pixels, valid)
        strips.append(
            resized(filled if filled.dtype == np.uint8 else filled.astype(np.float32), *size)
        )
        masks.append(np.ones(size[::-1], bool) if valid is None else valid[::factor, ::factor])
    valid = np.vstack(masks)
    return StoredPixels(np.vstack(strips), None if valid.all() else valid)


def _shrinking(view: View, window: Window) -> int:
    """By how much a window is shrunk as it is read, so that a scene of centimetres takes no more
    memory than one of metres.
    """
    is_large = window.width * window.height > MAX_WINDOW**2 and max(view.zoom) < 0.25
    return int(0.5 / max(view.zoom)) if is_large else 1


def _strips(view: View, window: Window) -> list[Window]:
    """The parts in which a window is read."""
    factor = _shrinking(view, window)
    if factor == 1:
        return [window]
    rows = factor * max(1, 2**23 // (factor * window.width))
    return [
        window._replace(y=window.y + y, height=min(rows, window.height - y))
        for y in range(0, window.height, rows)
    ]


def prepare_tile(scene_tile: SceneTile, stored: StoredPixels) -> PreparedPixels | None:
    """None if it is all nodata. Any thread may do this."""
    if stored.valid is not None and not stored.valid.any():
        return None
    view = scene_tile.view.reduced
    width = max(1, round(scene_tile.window.width * view.zoom[0]))
    height = max(1, round(scene_tile.window.height * view.zoom[1]))
    return PreparedPixels(resized(view.prepare(stored), width, height), stored.valid)


def _tile_and_overlap(largest_side: float, options: Options, usual: int) -> tuple[int, int]:
    """An overlap that is too small would cut objects in two, so it is raised."""
    overlap = max(overlap_for(largest_side), options.overlap or 0)
    tile = options.tile or max(usual, 3 * overlap)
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
