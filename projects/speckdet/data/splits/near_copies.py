"""Images that show the same view: saved again, resized, flipped, or the next frame.

Each image has a thumbnail. Its spectrum, which neither a shift nor a flip changes, finds a few
candidates. Laying the two thumbnails' textures over each other then decides.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from speckdet.imagery.radiometry.nodata import fill_nodata
from speckdet.imagery.scene import StoredPixels

SIDE = 64
#: How many candidates each image gets, and how like its spectrum theirs have to be.
_CANDIDATES, _LEAST_LIKENESS = 4, 0.3
#: The textures' least correlation, and by how much it has to fall when one is moved. Stripes and
#: straight roads match at many shifts.
_LEAST_CORRELATION, _LEAST_PEAK = 0.5, 0.25
#: The least correlation where nothing but the textures rules out chance.
_SAME_VIEW = 0.8
#: About the share of a thumbnail that has to show texture.
_LEAST_SPREAD = 0.035
#: Candidates are looked for among at most this many images at once, in so many random groupings.
_GROUP, _GROUPINGS = 1024, 6
_WINDOW = np.outer(*[np.minimum(1, 3 * np.hanning(SIDE + 2)[1:-1])] * 2).astype(np.float32)


class Alignment(NamedTuple):
    """How the first of two thumbnails has to be laid over the second."""

    #: Which of `turns` it takes.
    turn: int
    #: Where the second's corner then lies on it: x and y, in the thumbnail's pixels.
    shift: tuple[int, int]

    def to_first(self, points: np.ndarray) -> np.ndarray:
        """(N, 2) places on the second image to those on the first, both as fractions."""
        x, y = (points + np.divide(self.shift, SIDE)).T
        for _ in range(self.turn % 4):
            x, y = 1 - y, x
        return np.column_stack([x, y] if self.turn < 4 else [y, x])


def turns(images: np.ndarray) -> np.ndarray:
    """(8, ..., S, S): square images turned by quarters, and then their mirror images so."""
    mirrored = images.swapaxes(-1, -2)
    return np.stack(
        [np.rot90(side, turn, (-2, -1)) for side in (images, mirrored) for turn in range(4)]
    )


def thumbnail_strip(strip: StoredPixels) -> np.ndarray:
    pixels = strip.pixels
    if strip.valid is not None:
        pixels = np.where(strip.valid[..., None], pixels, np.nan)
    narrow = cv2.resize(
        pixels[..., :3].astype(np.float32), (SIDE, len(pixels)), interpolation=cv2.INTER_AREA
    )
    return np.atleast_3d(narrow).mean(axis=2)


def thumbnail(strips: Sequence[np.ndarray]) -> np.ndarray:
    """(SIDE, SIDE) uint8: the texture, evened out. Where there is none to speak of, it is flat."""
    grey = cv2.resize(np.vstack(strips), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    grey = fill_nodata(grey[..., None], np.isfinite(grey))[..., 0]
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 2)
    strength = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 3))
    # Under this lie a lens's shading and a sensor's own pattern, which unrelated images share.
    floor = 0.004 * abs(grey).mean() + 1e-12
    return (
        (128 + 40 * detail / (strength + floor) * (strength > floor)).clip(0, 255).astype(np.uint8)
    )


def near_copies(
    first: Sequence[np.ndarray], second: Sequence[np.ndarray]
) -> Iterator[tuple[int, int, Alignment]]:
    """Pairs of rows in two lists of thumbnails, which may be the same list."""
    if not (first and second):
        return
    everything = [*first] if second is first else [*first, *second]
    is_second = np.arange(len(everything)) >= (0 if second is first else len(first))
    is_first = np.arange(len(everything)) < len(first)
    spectrum = lru_cache(64)(lambda row: np.fft.rfft2(turns(_texture(everything[row]))))
    for a, b in _candidates(_descriptors(everything), is_first, is_second):
        if alignment := _align(spectrum(a), _texture(everything[b])):
            yield a, b if second is first else b - len(first), alignment


def is_same_view(first: np.ndarray, second: np.ndarray, turn: int) -> bool:
    """For two thumbnails that need no shift, once the first is turned."""
    return bool((turns(_texture(first))[turn] * _texture(second)).sum() > _SAME_VIEW)


def _texture(thumbnail: np.ndarray) -> np.ndarray:
    """Of length 1, or all 0 if little of the image has any."""
    values = (thumbnail.astype(np.float32) - 128) * _WINDOW
    energy = values * values
    # One ship on an empty sea matches any other, once it is shifted there.
    is_spread = energy.sum() ** 2 > _LEAST_SPREAD * SIDE**2 * (energy * energy).sum()
    return values / np.sqrt(energy.sum()) if is_spread else 0 * values


def _descriptors(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """(N, D) of length 1: how each spectrum departs from that of any image."""
    reach = 20
    rows, columns = np.triu_indices(reach)
    rings = np.hypot(rows, columns).round().astype(int)
    table = np.empty((len(thumbnails), len(rings)), np.float32)
    for row, image in enumerate(thumbnails):
        power = abs(np.fft.rfft2(_texture(image))) ** 2
        folded = power[:reach, :reach] + power[-np.arange(reach), :reach]
        values = (folded + folded.T)[rows, columns] ** 0.25
        table[row] = values - (np.bincount(rings, values) / np.bincount(rings))[rings]
    table = table[:, (rings > 2) & (rings < reach)]
    if len(table) > 50:
        table -= table.mean(axis=0)
    return table / np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-9)


def _candidates(
    descriptors: np.ndarray, is_first: np.ndarray, is_second: np.ndarray
) -> list[list[int]]:
    """For each of the first, the most alike of the second, in time near linear in their number."""
    rng = np.random.default_rng(0)
    found = []
    for _ in range(_GROUPINGS if len(descriptors) > _GROUP else 1):
        for group in _groups(descriptors, np.arange(len(descriptors)), rng):
            a, b = group[is_first[group]], group[is_second[group]]
            likeness = np.where(a[:, None] == b, -1, descriptors[a] @ descriptors[b].T)
            best = np.argsort(-likeness, axis=1, kind="stable")[:, :_CANDIDATES]
            columns = (
                np.repeat(a, best.shape[1]),
                b[best].ravel(),
                np.take_along_axis(likeness, best, 1).ravel(),
            )
            found.append(np.column_stack(columns))
    table = np.vstack(found)
    table = table[table[:, 2] > _LEAST_LIKENESS]
    table = table[np.unique(table[:, :2], axis=0, return_index=True)[1]]
    table = table[np.lexsort((-table[:, 2], table[:, 0]))]
    rank = np.arange(len(table)) - np.searchsorted(table[:, 0], table[:, 0])
    return table[rank < _CANDIDATES, :2].astype(int).tolist()


def _groups(
    descriptors: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Halved by random planes, which seldom part two that are alike."""
    if len(rows) <= _GROUP:
        yield rows
        return
    order = rows[
        np.argsort(descriptors[rows] @ rng.normal(size=descriptors.shape[1]), kind="stable")
    ]
    for half in np.array_split(order, 2):
        yield from _groups(descriptors, half, rng)


def _align(turned_spectra: np.ndarray, texture: np.ndarray) -> Alignment | None:
    correlations = np.fft.irfft2(turned_spectra * np.fft.rfft2(texture).conj())
    turn, y, x = np.unravel_index(correlations.argmax(), correlations.shape)
    around = np.roll(correlations[turn], (3 - y, 3 - x), axis=(0, 1))
    peak = around[3, 3]
    around[:7, :7] = 0
    if peak <= _LEAST_CORRELATION or peak - around.max() <= _LEAST_PEAK:
        return None
    across, down = (np.array([x, y]) + SIDE // 2) % SIDE - SIDE // 2  # The shifts wrap around.
    return Alignment(int(turn), (int(across), int(down)))
