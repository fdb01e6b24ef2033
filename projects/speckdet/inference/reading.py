"""From a scene to the tiles that the network sees."""

import math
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
    tile, overlap = _tile_and_overlap(largest_side, options)
    sizes, overlaps = zip(*(_in_scene_pixels(tile, overlap, zoom) for zoom in view.zoom))
    tiles = plan_tiles(view.scene.width, view.scene.height, sizes, overlaps)
    if view.area is not None:  # One stays in any case, so that the scene has its result.
        cores = np.clip(
            [own.core for own in tiles], -1, max(view.scene.width, view.scene.height) + 1
        )
        touched = shapely.dwithin(view.area, shapely.box(*cores.T), tiles[0].margin)
        tiles = [own for own, wanted in zip(tiles, touched) if wanted] or tiles[:1]
    return [SceneTile(view, own, number, len(tiles)) for number, own in enumerate(tiles, start=1)]


def read_tile(piece: SceneTile) -> StoredPixels:
    """As it is stored. After a scene's last piece, its files are released."""
    view = piece.view
    window = piece.tile.window
    if window.width * window.height > MAX_WINDOW**2 and max(view.zoom) < 0.25:
        patch = _read_shrunk(view, window, factor=int(0.5 / max(view.zoom)))
    else:
        patch = view.scene.read(window, view.bands_read)
    if piece.number == piece.total:
        piece.view.scene.close()
    return patch


def _read_shrunk(view: View, window: Window, factor: int) -> StoredPixels:
    """By strips, so that a scene of centimetres takes no more memory than one of metres."""
    width = -(-window.width // factor)
    rows = factor * max(1, 2**23 // (factor * window.width))
    parts = []
    masks = []
    for y in range(0, window.height, rows):
        strip = window._replace(y=window.y + y, height=min(rows, window.height - y))
        pixels, valid = view.scene.read(strip, view.bands_read)
        size = (width, -(-strip.height // factor))
        filled = fill_nodata(pixels, valid)
        parts.append(
            resized(filled if filled.dtype == np.uint8 else filled.astype(np.float32), *size)
        )
        masks.append(np.ones(size[::-1], bool) if valid is None else valid[::factor, ::factor])
    valid = np.vstack(masks)
    return StoredPixels(np.vstack(parts), None if valid.all() else valid)


def prepare_tile(piece: SceneTile, patch: StoredPixels) -> PreparedPixels | None:
    """None if it is all nodata. Any thread may do this."""
    if patch.valid is not None and not patch.valid.any():
        return None
    size = (
        max(1, round(side * zoom)) for side, zoom in zip(piece.tile.window[2:], piece.view.zoom)
    )
    return PreparedPixels(resized(piece.view.prepare(patch), *size), patch.valid)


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
