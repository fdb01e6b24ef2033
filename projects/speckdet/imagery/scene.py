"""`Scene`: an image of any size and origin, which is read by windows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.imagery.georeference import Georeference


class Window(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)


class Patch(NamedTuple):
    pixels: np.ndarray  # (H, W, bands), in the file's own type
    valid: np.ndarray | None  # (H, W) bool, False on nodata; None if there is none


class Scene(ABC):
    """`open_scene` makes one, and it is then handed on.

    Closing a scene only releases its files: it keeps what it knows, and can be read again. So a
    data set holds a scene for each of its images. One thread reads a scene at a time.
    """

    #: What messages call it.
    name: str
    path: Path
    width: int
    height: int
    dtype: str
    #: The numbers, from 1, of the bands that hold imagery: not alpha, and red first where tagged.
    bands: list[int]
    #: How many bands can be asked for by number.
    count: int
    #: None for a picture that is no map.
    ground: Georeference | None = None

    @abstractmethod
    def read(self, window: Window | None = None, bands: Sequence[int] | None = None) -> Patch:
        """The pixels of a window that lies inside the image; by default, all of them."""

    def close(self) -> None:  # noqa: B027
        """Release the files, if there are any."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def resolution(self) -> float | None:
        """Metres on the ground per pixel, at the centre."""
        return self.ground.resolution_at(self.width / 2, self.height / 2) if self.ground else None

    def windows(self, pixels: int = 2**22) -> Iterator[Window]:
        """Strips that cover the image, of about `pixels` each."""
        rows = max(1, pixels // self.width)
        for y in range(0, self.height, rows):
            yield Window(0, y, self.width, min(rows, self.height - y))

    def spread_windows(self, per_side: int, size: int) -> list[Window]:
        """A sample of the image: at most `per_side` squared windows of up to `size` px."""

        def spans(length: int) -> list[tuple[int, int]]:
            edges = np.linspace(0, length, min(per_side, -(-length // size)) + 1).astype(int)
            return [
                (max(a, (a + b - size) // 2), min(size, b - a)) for a, b in pairwise(edges.tolist())
            ]

        return [Window(x, y, w, h) for y, h in spans(self.height) for x, w in spans(self.width)]


class ArrayScene(Scene):
    """Pixels that are already in memory: (H, W) or (H, W, bands), red first."""

    def __init__(self, pixels: np.ndarray, valid: np.ndarray | None = None, name: str = "array"):
        if pixels.ndim not in (2, 3) or 0 in pixels.shape or pixels.dtype.kind not in "uif":
            raise SpeckDetError(
                f"An array of shape {pixels.shape} and type {pixels.dtype} is not an image. Pass "
                "numbers shaped (height, width) or (height, width, bands)."
            )
        self._pixels, self._valid = np.atleast_3d(pixels), valid
        self.name, self.path, self.dtype = name, Path(name), pixels.dtype.name
        self.height, self.width, self.count = self._pixels.shape
        self.bands = list(range(1, self.count + 1))

    def read(self, window: Window | None = None, bands: Sequence[int] | None = None) -> Patch:
        area = (window or Window(0, 0, self.width, self.height)).slices
        valid = None if self._valid is None else self._valid[area]
        return make_patch(select_bands(self._pixels[area], bands or self.bands), valid)


def select_bands(pixels: np.ndarray, bands: Sequence[int]) -> np.ndarray:
    everything = list(bands) == list(range(1, pixels.shape[2] + 1))
    return pixels if everything else pixels[..., [band - 1 for band in bands]]


def make_patch(pixels: np.ndarray, valid: np.ndarray | None) -> Patch:
    if pixels.dtype.kind == "f":
        finite = np.isfinite(pixels).all(axis=2)
        valid = finite if valid is None else valid & finite
    return Patch(pixels, None if valid is None or valid.all() else valid)
