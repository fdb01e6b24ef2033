"""As much of the inputs' imagery as fits into one file, as WebP tiles at several scales.

At level L, a tile's pixel is 2**L of the scene's wide. All ground is there at a coarse level, and
the finer ones go to the ground with the most objects first.
"""

import io
import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

import cv2
import numpy as np
import rasterio.features
import shapely
from PIL import Image
from rasterio import Affine

from speckdet import progress
from speckdet.imagery.geo.footprints import outline
from speckdet.imagery.scene import Window
from speckdet.machine import cores
from speckdet.prediction.survey import CountedInput
from speckdet.threads import ordered_map
from speckdet.visualization.drawing import to_rgb

TILE = 512
#: Pixels of the level that shows all ground, and of all tiles together.
_BASE_PIXELS, _MOST_PIXELS = 12e6, 140e6
#: In px: how much is read at once, and how much is shown around an area of interest.
_READ_WIDTH, _CONTEXT = 4096, 128
#: Up to so many pixels, all levels fit into the page at the higher of the two qualities.
_SMALL, _HIGH_QUALITY, _LOW_QUALITY = 25e6, 85, 65
#: In bytes: what a tile takes in the page beside its picture.
_OVERHEAD = 150


class TileKey(NamedTuple):
    input: int
    level: int
    column: int
    row: int


class Tile(NamedTuple):
    key: TileKey
    window: Window  # in its scene
    is_top: bool  # Whether there is no coarser one to show while this one loads.
    webp: bytes


def image_tiles(inputs: Sequence[CountedInput], most_bytes: float) -> list[Tile]:
    extents = [_extent(each) for each in inputs]
    pixels = sum(extent.width * extent.height for extent in extents)
    base = max(0, math.ceil(math.log(max(pixels, 1) / _BASE_PIXELS, 4)))
    tops = [max(base, math.ceil(math.log2(max(extent[2:]) / TILE))) for extent in extents]
    ranks = _ranked(inputs, extents, tops, base)
    quality = _HIGH_QUALITY if pixels <= _SMALL else _LOW_QUALITY

    def encode(task: tuple[TileKey, np.ndarray]) -> Tile:
        key, picture = task
        file = io.BytesIO()
        Image.fromarray(picture).save(file, "WEBP", quality=quality, method=1)
        return Tile(
            key, _window(key, extents[key.input]), key.level == tops[key.input], file.getvalue()
        )

    pictures = (
        task
        for number, each in enumerate(inputs)
        for task in _pictures(number, each, extents[number], tops[number], ranks)
    )
    encoded = progress.track(
        ordered_map(encode, pictures, cores()), "The map's imagery", len(ranks)
    )
    tiles = sorted(encoded, key=lambda tile: ranks[tile.key])
    sizes = accumulate(len(tile.webp) + _OVERHEAD for tile in tiles)
    return [tile for tile, size in zip(tiles, sizes) if size <= most_bytes]


def _extent(each: CountedInput) -> Window:
    scene = each.view.scene
    left, top, right, bottom = each.ground.bounds
    x, y = math.floor(left), math.floor(top)
    extent = Window(x, y, math.ceil(right) - x, math.ceil(bottom) - y)
    return extent.grown(2 if each.view.area is None else _CONTEXT, scene.width, scene.height)


def _window(key: TileKey, extent: Window) -> Window:
    """In whole pixels of its level, so the last one may reach a little beyond the extent."""
    factor = 2**key.level
    x, y = TILE * factor * key.column, TILE * factor * key.row
    width = min(TILE, math.ceil((extent.width - x) / factor))
    height = min(TILE, math.ceil((extent.height - y) / factor))
    return Window(extent.x + x, extent.y + y, factor * width, factor * height)


def _ranked(
    inputs: Sequence[CountedInput], extents: Sequence[Window], tops: Sequence[int], base: int
) -> dict[TileKey, int]:
    """The tiles that are worth encoding, each with its place from the most needed on."""
    candidates = []
    for number, (each, extent) in enumerate(zip(inputs, extents)):
        for level in range(tops[number] + 1):
            side = TILE * 2**level
            cells = ((each.found.centres - extent[:2]) // side).astype(int)
            objects = Counter(zip(*cells.T.tolist()))
            columns, rows = (range(math.ceil(length / side)) for length in extent[2:])
            for cell in product(columns, rows):
                is_spare = level < base and not objects[cell]
                candidates.append((is_spare, -level, -objects[cell], TileKey(number, level, *cell)))
    keys = [key for *_, key in sorted(candidates)]
    sizes = (math.prod(_window(key, extents[key.input])[2:]) / 4**key.level for key in keys)
    totals = zip(keys, accumulate(sizes))
    return {key: rank for rank, (key, total) in enumerate(totals) if total <= _MOST_PIXELS}


def _pictures(
    number: int, each: CountedInput, extent: Window, top: int, chosen: Container[TileKey]
) -> Iterator[tuple[TileKey, np.ndarray]]:
    """The scene is read once, from the top. Two strips of a level make one of the next."""
    halves: list[list[np.ndarray]] = [[] for _ in range(top + 1)]
    last = math.ceil(extent.height / TILE) - 1
    with each.view.scene:
        for row in range(last + 1):
            strip = _read_strip(each, extent, row)
            for level in range(top + 1):
                for column, x in enumerate(range(0, strip.shape[1], TILE)):
                    if (key := TileKey(number, level, column, row >> level)) in chosen:
                        yield key, strip[:, x : x + TILE].copy()
                halves[level].append(_halved(strip))
                if len(halves[level]) < 2 and row < last:
                    break
                strip = np.vstack(halves[level])
                halves[level] = []


def _halved(strip: np.ndarray) -> np.ndarray:
    height, width = strip.shape[:2]
    if height % 2 or width % 2:
        strip = cv2.copyMakeBorder(strip, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(strip, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _read_strip(each: CountedInput, extent: Window, row: int) -> np.ndarray:
    """RGBA. Ground that another input counts is clear, and that outside the zones is dimmed."""
    view = each.view
    # A little wider, so that no hairline shows between two inputs.
    shown = each.ground.buffer(2, join_style="mitre")
    if view.area is not None:
        shown = shown.union(outline(view.scene).difference(view.area))
    y = extent.y + row * TILE
    height = min(TILE, extent.y + extent.height - y)
    right = extent.x + extent.width
    blocks = []
    for x in range(extent.x, right, _READ_WIDTH):
        window = Window(x, y, min(_READ_WIDTH, right - x), height)
        block: np.ndarray = np.zeros((height, window.width, 4), np.uint8)
        if (mask := _mask(shown, window)).any():
            pixels, valid = view.read(window)
            block = cv2.cvtColor(np.ascontiguousarray(to_rgb(pixels)), cv2.COLOR_RGB2RGBA)
            if view.area is not None:
                outside = ~_mask(view.area, window)
                block[outside, :3] = block[outside, :3] // 2
            block[..., 3] = np.where(mask if valid is None else mask & valid, np.uint8(255), 0)
        blocks.append(block)
    return np.hstack(blocks)


def _mask(polygons: shapely.Geometry, window: Window) -> np.ndarray:
    shape = window.height, window.width
    if polygons.covers(shapely.box(*window.bounds)):
        return np.ones(shape, bool)
    place = Affine.translation(window.x, window.y)
    return rasterio.features.geometry_mask([polygons], shape, place, invert=True)
