"""Finding the scale of an image that states no resolution, from its own pixels alone.

The model looks at the same ground at several sizes. The image keeps its own size unless another
shows clearly more sure objects.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from speckdet.imagery.scene import StoredPixels
from speckdet.imagery.view import View, resized, resolution_of
from speckdet.inference.backends import Network
from speckdet.inference.backends.recall import Memory
from speckdet.inference.options import Options
from speckdet.inference.reading import SceneTile, plan_scene_tiles, prepare_tile, read_tile
from speckdet.model_files.info import ModelInfo
from speckdet.structures.detections import Detections
from speckdet.threads import ordered_map

SMALLER = (0.5, 0.33, 0.2, 0.125)
LARGER = 2.0
#: Another size needs so many times the evidence of the image's own, and this much on top.
_CLEAR_FACTOR = 1.35
_CLEAR_MARGIN = 0.35
#: In a large image, the search ends at this much evidence, about 20 objects, or so many tiles.
_ENOUGH_EVIDENCE = 8
_MOST_TILES = 64
#: A detection is a hint from this share of its threshold on, and sure from this sureness on.
_HINT = 0.4
_SURE = 0.35
#: In the model's px: the side of an object that enlarging may help, and of the ground tried.
_SMALL_SIDE = 16
_ENLARGED_SIDE = 256


class _Look(NamedTuple):
    """At one tile."""

    pixels: np.ndarray
    found: Detections  # at its own size, down to hints
    evidence: dict[float, float]  # by zoom


def needs_search(view: View, info: ModelInfo, options: Options) -> bool:
    allowed = options.find_scale and options.resample and options.zoom is None
    return bool(allowed and info.resolution and not resolution_of(view.scene, options))


def search_scale(view: View, network: Network, info: ModelInfo, memory: Memory) -> View:
    """The view at its best size, with a note. `memory` gets what was found at its own size."""
    evidence: Counter = Counter()
    most_doubtful = None
    for look in _looks(view, network, info, memory):
        evidence.update(look.evidence)
        most_doubtful = max(most_doubtful or look, look, key=lambda each: _doubt(each.found, info))
        if max(evidence.values()) >= _ENOUGH_EVIDENCE:
            break
    zoom = max(SMALLER, key=lambda smaller: evidence[smaller])
    if not _clearly_more(evidence[zoom], evidence[1]):
        zoom = LARGER if most_doubtful and _enlarging_helps(most_doubtful, network, info) else 1
    if zoom != 1:
        note = f"it states no resolution, and suits the model best at {zoom:g} times its size"
    elif evidence[1]:
        note = "it states no resolution, and keeps its size"
    else:
        note = "its scale is unknown, and no sure objects were found at any size"
    note += " (--resolution states the metres per pixel)"
    return replace(view.enlarged(zoom), notes=(*view.notes, note))


def _looks(view: View, network: Network, info: ModelInfo, memory: Memory) -> Iterator[_Look]:
    """At a random sample of the tiles, the same each time. From the top, as a PNG is decoded."""
    tiles = plan_scene_tiles(replace(view, area=None), info.span, Options())
    rows = sorted(np.random.default_rng(0).permutation(len(tiles))[:_MOST_TILES])
    stored = ((tiles[row], read_tile(tiles[row])) for row in rows)
    threads = network.threads if len(rows) > 2 * network.threads else 0
    return filter(None, ordered_map(partial(_look, network, info, memory), stored, threads))


def _look(
    network: Network, info: ModelInfo, memory: Memory, stored: tuple[SceneTile, StoredPixels]
) -> _Look | None:
    if not (prepared := prepare_tile(*stored)):
        return None
    pixels = prepared.values
    least_score = _HINT * min(info.thresholds)
    (found,) = network([pixels], least_score)
    memory.keep(network, pixels, least_score, found)
    height, width = pixels.shape[:2]
    smaller = [pixels]
    for zoom in SMALLER:
        size = max(1, round(width * zoom)), max(1, round(height * zoom))
        smaller.append(resized(smaller[-1], *size))
    results = [found, *network(smaller[1:], min(info.thresholds))]
    evidence = {zoom: _evidence(each, info) for zoom, each in zip((1, *SMALLER), results)}
    return _Look(pixels, found, evidence)


def _enlarging_helps(look: _Look, network: Network, info: ModelInfo) -> bool:
    """Enlarging is costly, so it is tried only where small, doubtful objects are thickest.

    Points are never enlarged. They have no size, and more of them are found in any larger image:
    a shrub becomes a tree.
    """
    doubtful = _small_and_doubtful(look.found, info)
    if info.shape == "point" or not len(doubtful) or _doubt(look.found, info) < 0:
        return False
    centres = doubtful.centres[:1000]
    near = (abs(centres[:, None] - centres) < 0.4 * _ENLARGED_SIDE).all(axis=2)
    middle = centres[(near @ doubtful.scores[:1000]).argmax()]
    last_corner = np.maximum(np.array(look.pixels.shape[1::-1]) - _ENLARGED_SIDE, 0)
    corner = (middle - _ENLARGED_SIDE / 2).clip(0, last_corner).astype(int)
    x, y = corner.tolist()
    ground = look.pixels[y : y + _ENLARGED_SIDE, x : x + _ENLARGED_SIDE]
    enlarged = resized(ground, round(ground.shape[1] * LARGER), round(len(ground) * LARGER))
    (found,) = network([enlarged], min(info.thresholds))
    offsets = look.found.centres - corner
    inside = ((offsets >= 0) & (offsets <= _ENLARGED_SIDE)).all(axis=1)
    return _clearly_more(_evidence(found, info), _evidence(look.found[inside], info))


def _sureness(found: Detections, info: ModelInfo) -> np.ndarray:
    """0 at the threshold of each one's class, and 1 at a score of 1."""
    thresholds = np.array(info.thresholds)[found.classes]
    return (found.scores - thresholds) / np.maximum(1 - thresholds, 1e-6)


def _evidence(found: Detections, info: ModelInfo) -> float:
    """The number of objects, each counted by how sure it is."""
    return float(_sureness(found, info).clip(min=0).sum())


def _clearly_more(evidence: float, at_own_size: float) -> bool:
    return evidence > _CLEAR_FACTOR * at_own_size + _CLEAR_MARGIN


def _small_and_doubtful(found: Detections, info: ModelInfo) -> Detections:
    hints = found.above([_HINT * threshold for threshold in info.thresholds])
    return hints[(_sureness(hints, info) < _SURE) & (hints.areas < _SMALL_SIDE**2)]


def _doubt(found: Detections, info: ModelInfo) -> int:
    """By how many the small, doubtful objects outnumber the sure ones."""
    return len(_small_and_doubtful(found, info)) - int((_sureness(found, info) >= _SURE).sum())
