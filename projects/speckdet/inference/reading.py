"""From an image to the tiles that the network sees."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.imagery.scene import Scene
from speckdet.inference.tiling import ALIGNMENT, Tile, overlap_for, plan_tiles
from speckdet.model_files.info import ModelInfo

DEFAULT_TILE = 1024
#: Training varies the scale by about this much, so a scene this near is left as it is.
RESOLUTION_TOLERANCE = 1.25
MIN_ZOOM, MAX_ZOOM = 0.05, 8
#: The largest window read at once from a scene that is being shrunk.
MAX_WINDOW = 4096


@dataclass(frozen=True)
class Options:
    """
    Attributes:
        threshold: The least score. By default each class has its own, chosen on validation data.
        bands: The numbers, from 1, of the bands to read, where they differ from training.
        value_scale: A factor on the pixel values, for imagery on another scale than the model's.
        check_range: Without `value_scale`, refuse values far from the training data's.
        resample: Bring a georeferenced scene to the model's resolution, where that is known.
        zoom: A factor on the image's size, in place of that: 0.25 shrinks it to a quarter.
        tile, overlap: In px at the model's resolution. By default the overlap fits its objects.
    """

    threshold: float | None = None
    bands: Sequence[int] | None = None
    value_scale: float | None = None
    check_range: bool = True
    resample: bool = True
    tile: int | None = None
    overlap: int | None = None
    zoom: float | None = None


class Piece(NamedTuple):
    tile: Tile
    pixels: np.ndarray | None  # (H, W, channels) at the model's resolution; None if all nodata
    valid: np.ndarray | None  # at the image's resolution
    number: int  # from 1
    total: int


def read_pieces(scene: Scene, info: ModelInfo, options: Options) -> Iterator[Piece]:
    with scene:
        bands = info.scaling.select(scene, options.bands)
        if options.value_scale is None:
            info.scaling.check_values(scene, bands, options.check_range)
        zoom = _zoom(scene, info, options)
        tiles = plan_tiles(scene.width, scene.height, *_tile_and_overlap(info, options, zoom))
        for number, tile in enumerate(tiles, start=1):
            patch, pixels = scene.read(tile.window, bands), None
            if patch.valid is None or patch.valid.any():
                pixels = _resized(info.scaling.apply(patch, options.value_scale or 1), zoom)
            yield Piece(tile, pixels, patch.valid, number, len(tiles))


def _zoom(scene: Scene, info: ModelInfo, options: Options) -> float:
    if options.zoom is not None:
        if not MIN_ZOOM <= options.zoom <= MAX_ZOOM:
            raise SpeckDetError(f"Choose a zoom from {MIN_ZOOM} to {MAX_ZOOM}, not {options.zoom}.")
        return options.zoom
    if not options.resample or not info.resolution or not (resolution := scene.resolution):
        return 1
    zoom = resolution / info.resolution
    if zoom > MAX_ZOOM:
        raise SpeckDetError(
            f"{scene.name} has pixels of {resolution:.3g} m, and the model needs "
            f"{info.resolution:.3g} m: its objects can't be seen in this scene. If the "
            "georeferencing is wrong, pass --native-resolution."
        )
    return 1 if 1 / RESOLUTION_TOLERANCE <= zoom <= RESOLUTION_TOLERANCE else zoom


def _tile_and_overlap(info: ModelInfo, options: Options, zoom: float) -> tuple[int, int]:
    """In the image's own pixels."""
    overlap = overlap_for(info.largest_side) if options.overlap is None else options.overlap
    tile = options.tile or DEFAULT_TILE
    if not 0 <= overlap <= tile - ALIGNMENT:
        raise SpeckDetError(
            f"A tile of {tile} px can't overlap by {overlap}. Make the tile at least {ALIGNMENT} "
            "px larger than the overlap."
        )
    overlap = math.ceil(overlap / zoom)
    if zoom < 1:
        return max(min(round(tile / zoom), MAX_WINDOW), 2 * overlap), overlap
    return max(round(tile / zoom), overlap + ALIGNMENT), overlap


def _resized(pixels: np.ndarray, zoom: float) -> np.ndarray:
    if zoom == 1:
        return pixels
    size = [max(1, round(side * zoom)) for side in pixels.shape[1::-1]]
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    # Area averaging takes at most four bands at a time.
    return np.dstack([cv2.resize(band, size, interpolation=method) for band in cv2.split(pixels)])
