"""Tiles through a network: read in one thread, and prepared and run in as many as it takes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import cv2
import numpy as np

from speckdet.imagery.scene import StoredPixels
from speckdet.inference.backends import Network
from speckdet.inference.reading import PreparedPixels, SceneTile, prepare_tile, read_tile
from speckdet.inference.tiling import Tile, to_scene
from speckdet.structures.detections import Detections
from speckdet.threads import ordered_map, read_ahead

#: It is shown each tile's pixels, from any thread.
Watcher = Callable[[SceneTile, PreparedPixels], None]
#: One reader can't feed more, and each holds two tiles.
_MOST_THREADS = 16
_Stored = list[tuple[SceneTile, StoredPixels]]
_Prepared = list[tuple[SceneTile, PreparedPixels | None]]
_Results = list[tuple[SceneTile, Detections]]


def run_tiles(
    network: Network,
    tiles: Iterable[SceneTile],
    thresholds: list[float],
    watch: Watcher | None = None,
    threads: bool = True,
) -> Iterator[tuple[SceneTile, Detections]]:
    """Each tile with the detections in its charge, in its scene's pixels, in order."""

    def prepare(batch: _Stored) -> _Prepared:
        prepared = [(tile, prepare_tile(tile, stored)) for tile, stored in batch]
        for tile, pixels in prepared:
            if watch and pixels:
                watch(tile, pixels)
        return prepared

    def detect(batch: _Prepared) -> _Results:
        images = [pixels.values for _, pixels in batch if pixels]
        found = iter(network(images, min(thresholds) - 1e-6) if images else [])
        results = []
        for tile, pixels in batch:
            if pixels:
                results.append((tile, _in_scene(next(found).above(thresholds), tile.tile, pixels)))
            else:
                results.append((tile, Detections()))
        return results

    batches = _batches(tiles, network.batch_pixels)
    first = list(islice(batches, 2))
    read = map(_read, chain(first, batches))
    if len(first) < 2 or not threads:  # Threads would only delay it.
        results: Iterable[_Results] = map(detect, map(prepare, read))
    elif network.threads:
        results = ordered_map(
            lambda batch: detect(prepare(batch)), read, min(network.threads, _MOST_THREADS)
        )
    else:
        results = map(detect, read_ahead(map(prepare, read)))
    return chain.from_iterable(results)


def _batches(tiles: Iterable[SceneTile], budget: int) -> Iterator[list[SceneTile]]:
    batch = []
    pixels = 0
    for scene_tile in tiles:
        batch.append(scene_tile)
        pixels += scene_tile.tile.window.width * scene_tile.tile.window.height
        if pixels >= budget:
            yield batch
            batch = []
            pixels = 0
    if batch:
        yield batch


def _read(batch: list[SceneTile]) -> _Stored:
    """After a scene's last tile, its files are released."""
    stored = []
    for tile in batch:
        stored.append((tile, read_tile(tile)))
        if tile.number == tile.total:
            tile.view.scene.close()
    return stored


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
