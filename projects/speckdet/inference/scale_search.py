"""Finding the scale of an image that states no resolution, from its own pixels alone.

The model looks at the same ground at several sizes. The image keeps its own size unless another
shows clearly more sure objects or, for a model of points, far clearer ones.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from speckdet.imagery.notes import IN_DOUBT
from speckdet.imagery.scene import StoredPixels
from speckdet.imagery.view import View, resized, resolution_of
from speckdet.inference.backends import Network
from speckdet.inference.backends.recall import Memory
from speckdet.inference.options import Options
from speckdet.inference.reading import SceneTile, prepare_tile, read_tile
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
#: Points with this much evidence per hint are at a size that suits the model.
_CLEAR_ALREADY = 0.03
#: Clarity is reckoned as if there were so many more hints, so that a few can't decide.
_EXTRA_HINTS = 160
#: So many times the clarity of its own size change an image's size.
_CLEAR_GAIN = 1.5
#: The largest size with this share of the best clarity is taken.
_LEVELLED_OFF = 0.9


class _Look(NamedTuple):
    """At one tile."""

    pixels: np.ndarray
    found: Detections  # at its own size, down to hints
    evidence: dict[float, float]  # by zoom
    hints: dict[float, int]  # by zoom, with the detections


def needs_search(view: View, info: ModelInfo, options: Options) -> bool:
    allowed = options.find_scale and options.resample and options.zoom is None
    return bool(allowed and info.resolution and not resolution_of(view.scene, options))


def search_scale(
    view: View, tiles: list[SceneTile], network: Network, info: ModelInfo, memory: Memory
) -> View:
    """The view at its best size, with a note. `memory` gets what was found at its own size."""
    evidence: Counter = Counter()
    hints: Counter = Counter()
    most_doubtful = None
    for look in _looks(tiles, network, info, memory):
        evidence.update(look.evidence)
        hints.update(look.hints)
        most_doubtful = max(most_doubtful or look, look, key=lambda each: _doubt(each.found, info))
        if max(evidence.values()) >= _ENOUGH_EVIDENCE:
            break
    zoom = max(SMALLER, key=lambda smaller: evidence[smaller])
    if info.shape == "point" and (clearer := _clearer_size(evidence, hints)):
        zoom = clearer
    elif not _clearly_more(evidence[zoom], evidence[1]):
        zoom = LARGER if most_doubtful and _enlarging_helps(most_doubtful, network, info) else 1
    note = f"{_note(zoom, evidence[zoom], info)} (--resolution states the metres per pixel)"
    return replace(view.enlarged(zoom), notes=(*view.notes, note))


def _note(zoom: float, evidence: float, info: ModelInfo) -> str:
    if zoom == 1 and not evidence:
        return "its scale is unknown, and no sure objects were found at any size"
    if info.shape == "point" and info.resolution:
        return (
            f"{IN_DOUBT} it states no resolution, and is counted as if its pixels were "
            f"{zoom * info.resolution:.2g} m. That is a rough guess. If they are half or twice "
            "as large, the count may be twice too high or too low"
        )
    if zoom == 1:
        return "it states no resolution, and keeps its size"
    return f"it states no resolution, and suits the model best at {zoom:g} times its size"


def _clearer_size(evidence: Counter, hints: Counter) -> float | None:
    """A smaller size at which points are far clearer than at the image's own, if there is one.

    A crown that is too large is found several times, so a count is no evidence of the size. But
    each of those points is unsure, and has many hints around it. Clarity, the evidence per hint,
    rises as the image shrinks to the model's scale, and levels off from there.
    """
    if evidence[1] >= _CLEAR_ALREADY * hints[1]:
        return None
    clarity = {zoom: evidence[zoom] / (hints[zoom] + _EXTRA_HINTS) for zoom in (1, *SMALLER)}
    best = max(clarity[zoom] for zoom in SMALLER)
    largest = max(zoom for zoom in SMALLER if clarity[zoom] >= _LEVELLED_OFF * best)
    # A few stray points are for `_clearly_more` to judge.
    return largest if best > _CLEAR_GAIN * clarity[1] and evidence[largest] >= 1 else None


def _looks(
    tiles: list[SceneTile], network: Network, info: ModelInfo, memory: Memory
) -> Iterator[_Look]:
    """At a random sample of the tiles, the same each time. From the top, as a PNG is decoded."""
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
    # Only points are judged by their hints, which cost time to decode.
    least_of_smaller = least_score if info.shape == "point" else min(info.thresholds)
    results = dict(zip((1, *SMALLER), [found, *network(smaller[1:], least_of_smaller)]))
    evidence = {zoom: _evidence(each, info) for zoom, each in results.items()}
    hints = {zoom: len(_hints(each, info)) for zoom, each in results.items()}
    return _Look(pixels, found, evidence, hints)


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


def _hints(found: Detections, info: ModelInfo) -> Detections:
    return found.above([_HINT * threshold for threshold in info.thresholds])


def _small_and_doubtful(found: Detections, info: ModelInfo) -> Detections:
    hints = _hints(found, info)
    return hints[(_sureness(hints, info) < _SURE) & (hints.areas < _SMALL_SIDE**2)]


def _doubt(found: Detections, info: ModelInfo) -> int:
    """By how many the small, doubtful objects outnumber the sure ones."""
    return len(_small_and_doubtful(found, info)) - int((_sureness(found, info) >= _SURE).sum())
