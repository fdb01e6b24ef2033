"""From a scene to the tiles that the network sees."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.imagery.view import View, resized
from speckdet.inference.options import Options
from speckdet.inference.tiling import ALIGNMENT, Tile, overlap_for, plan_tiles

DEFAULT_TILE = 1024
#: The largest window read at once from a scene that is being shrunk.
MAX_WINDOW = 4096


class Piece(NamedTuple):
    tile: Tile
    pixels: np.ndarray | None  # (H, W, channels) at the model's resolution; None if all nodata
    valid: np.ndarray | None  # at the image's resolution
    number: int  # from 1
    total: int


def read_pieces(view: View, largest_side: float, options: Options) -> Iterator[Piece]:
    tile, overlap = _tile_and_overlap(largest_side, options)
    sizes, overlaps = zip(*(_in_scene_pixels(tile, overlap, zoom) for zoom in view.zoom))
    with view.scene as scene:
        tiles = plan_tiles(scene.width, scene.height, sizes, overlaps)
        for number, own in enumerate(tiles, start=1):
            yield read_piece(view, own, number, len(tiles))


def read_piece(view: View, tile: Tile, number: int = 1, total: int = 1) -> Piece:
    patch, pixels = view.scene.read(tile.window, view.bands_read), None
    if patch.valid is None or patch.valid.any():
        size = (max(1, round(side * zoom)) for side, zoom in zip(tile.window[2:], view.zoom))
        pixels = resized(view.prepare(patch), *size)
    return Piece(tile, pixels, patch.valid, number, total)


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
    if zoom < 1:
        return max(min(round(tile / zoom), MAX_WINDOW), 2 * overlap), overlap
    return max(round(tile / zoom), overlap + ALIGNMENT), overlap
