"""Tiles through a network: read, prepared and run in as many threads as it takes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

import cv2
import numpy as np

from speckdet.imagery.scene import StoredPixels
from speckdet.inference.backends import Network
from speckdet.inference.reading import PreparedPixels, SceneTile, prepare_tile, read_tile
from speckdet.inference.tiling import Tile, to_scene
from speckdet.machine import cores
from speckdet.structures.detections import Detections
from speckdet.threads import ordered_map, read_ahead

#: It is shown each tile's pixels, from any thread.
Watcher = Callable[[SceneTile, PreparedPixels], None]
#: Each of the network's threads takes about 100 MB. So many others can keep a GPU fed.
MOST_THREADS, _MOST_FEEDERS = 16, 8
T = TypeVar("T")
#: Without its pixels, if any thread may read them.
_Stored = tuple[SceneTile, StoredPixels | None]
#: Without its pixels, if they are all nodata.
_Prepared = tuple[SceneTile, PreparedPixels | None]
_Result = tuple[SceneTile, Detections]


def run_tiles(
    network: Network,
    tiles: Iterable[SceneTile],
    thresholds: list[float],
    watch: Watcher | None = None,
    threads: bool = True,
) -> Iterator[_Result]:
    """Each tile with the detections in its charge, in its scene's pixels, in order.

    After a scene's last tile, its files are released.
    """

    def prepare(item: _Stored) -> _Prepared:
        tile, stored = item
        pixels = prepare_tile(tile, stored or read_tile(tile))
        if watch and pixels:
            watch(tile, pixels)
        return tile, pixels

    def detect(batch: list[_Prepared]) -> list[_Result]:
        images = [pixels.values for _, pixels in batch if pixels]
        found = iter(network(images, min(thresholds) - 1e-6) if images else [])
        results = []
        for tile, pixels in batch:
            if pixels:
                results.append((tile, _in_scene(next(found).above(thresholds), tile.tile, pixels)))
            else:
                results.append((tile, Detections()))
        return results

    tiles = iter(tiles)
    first = list(islice(tiles, 2))
    stored = map(_read_in_order, chain(first, tiles))
    results: Iterable[list[_Result]]
    if len(first) < 2 or not threads:  # Threads would only delay it.
        results = map(detect, _batches(map(prepare, stored), network.batch_pixels))
    elif network.threads:
        results = ordered_map(
            lambda batch: detect(list(map(prepare, batch))),
            _batches(stored, network.batch_pixels),
            min(network.threads, MOST_THREADS),
        )
    else:
        prepared = ordered_map(prepare, stored, min(cores(), _MOST_FEEDERS))
        results = map(detect, read_ahead(_batches(prepared, network.batch_pixels)))
    for tile, found in chain.from_iterable(results):
        if tile.number == tile.total and tile.view.reduced.scene.readers:
            tile.view.scene.close()
        yield tile, found


def _read_in_order(tile: SceneTile) -> _Stored:
    if tile.view.reduced.scene.readers:
        return tile, None
    stored = read_tile(tile)
    if tile.number == tile.total:
        tile.view.scene.close()
    return tile, stored


def _batches(
    items: Iterable[tuple[SceneTile, T]], budget: int
) -> Iterator[list[tuple[SceneTile, T]]]:
    batch = []
    pixels = 0
    for tile, content in items:
        batch.append((tile, content))
        pixels += tile.window.width * tile.window.height
        if pixels >= budget:
            yield batch
            batch = []
            pixels = 0
    if batch:
        yield batch


def _in_scene(found: Detections, tile: Tile, pixels: PreparedPixels) -> Detections:
    """At the scene's own resolution, and without the boxes that lie mostly on nodata."""
    _, _, width, height = tile.window
    shape = pixels.values.shape
    found = found.scale(width / shape[1], height / shape[0]).clip(width, height)
    if pixels.valid is not None:
        sums = cv2.integral(pixels.valid.astype(np.uint8))
        rows, columns = pixels.valid.shape
        x0, y0, x1, y1 = (
            found.scale(columns / width, rows / height)
            .sized(2)
            .as_kind("box")
            .clip(columns, rows)
            .pixel_bounds.T
        )
        valid = sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]
        found = found[valid > (x1 - x0) * (y1 - y0) / 2]
    return to_scene(found, tile)
