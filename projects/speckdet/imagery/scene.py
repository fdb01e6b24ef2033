"""`Scene`: an image of any size and origin, which is read by windows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from speckdet.imagery.geo.dates import dates_in_names
from speckdet.imagery.geo.georeference import Georeference
from speckdet.imagery.radiometry import nodata


class Window(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        return self.x, self.y, self.x + self.width, self.y + self.height

    def grown(self, margin: int, width: int, height: int) -> "Window":
        """Wider on every side, as far as an image of this size allows."""
        x, y = max(0, self.x - margin), max(0, self.y - margin)
        right, bottom = self.x + self.width + margin, self.y + self.height + margin
        return Window(x, y, min(right, width) - x, min(bottom, height) - y)

    def inside(self, other: "Window") -> "Window":
        """What it shares with another that it touches."""
        x, y = max(self.x, other.x), max(self.y, other.y)
        right = min(self.x + self.width, other.x + other.width)
        bottom = min(self.y + self.height, other.y + other.height)
        return Window(x, y, right - x, bottom - y)

    def seen_from(self, other: "Window") -> "Window":
        """With the other's corner as its origin."""
        return Window(self.x - other.x, self.y - other.y, self.width, self.height)

    def scaled(self, source: "Scene", target: "Scene") -> "Window":
        """The nearest to it in another scene that shows the same ground at another size."""
        factors = [target.width / source.width, target.height / source.height] * 2
        x, y, right, bottom = (round(edge * factor) for edge, factor in zip(self.bounds, factors))
        return Window(x, y, right - x, bottom - y)


class Encoding(NamedTuple):
    """A stored value times `scale`, plus `offset`, is the value in its unit."""

    scale: float = 1.0
    offset: float = 0.0


class Band(NamedTuple):
    name: str | None = None
    encoding: Encoding | None = None


class StoredPixels(NamedTuple):
    pixels: np.ndarray  # (H, W, bands), in the file's own type
    valid: np.ndarray | None  # (H, W) bool, False on nodata; None if there is none


class Scene(ABC):
    """`open_scene` makes one, and it is then handed on.

    Closing a scene only releases its files: it keeps what it knows, and can be read again. So a
    data set holds a scene for each of its images. One thread reads a scene at a time, unless it has
    `readers`.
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
    #: Its file can only be decoded from the top, so a window costs as much as all above it.
    sequential: bool = False
    #: How many threads it takes to read it at full speed. Any number may, unless this is 0.
    readers: int = 0
    #: None for a picture that is no map.
    ground: Georeference | None = None
    #: Why it is no map, if it was meant to be one.
    georeferencing_fault: str = ""
    #: The value that the file declares as nodata.
    nodata: float | None = None
    sensor: str | None = None
    #: The day on which it was taken, if its metadata says.
    date: str | None = None
    #: The moment, in UTC, if its metadata says that too.
    time: datetime | None = None
    #: What its values are, once decoded: "reflectance", or as the file spells it.
    unit: str | None = None
    #: Its offset comes from its maker's own metadata, which no conversion has outdated.
    offset_is_certain: bool = False
    #: What was decided in opening it, for the log.
    notes: tuple[str, ...] = ()
    #: The other files and URLs that describe it, or would if they were there.
    metadata_sources: Sequence[Path | str] = ()

    def band(self, number: int) -> Band:
        """What the file states of a band."""
        return Band()

    def encoding(self, number: int) -> Encoding | None:
        return self.band(number).encoding

    def sources(self, bands: Sequence[int] | None = None) -> list[Path | str]:
        """Every file and URL that decides what is read of these bands; by default, of all.

        Side files that would be read if they appeared are among them. A string is a whole URL.
        """
        return []

    def picture(self) -> "Scene | None":
        """The 8-bit picture of it that its maker delivers with it, if there is one."""
        return None

    def overview(self, most_factor: float) -> "Scene | None":
        """Its file's smallest copy of it that is shrunk by at most this, whatever that shows."""
        return None

    def expect(self, windows: Sequence[Window], bands: list[int], spare_bytes: int) -> None:  # noqa: B027
        """These will be read, in about this order, so that it can decode ahead and nothing twice.

        So much of what it decodes is kept beyond that, for other windows and for the next call.
        """

    def stop_expecting(self) -> None:  # noqa: B027
        """Ends the threads of `expect`, as `close` does."""

    @abstractmethod
    def read_stored(self, window: Window, bands: list[int]) -> StoredPixels:
        """The values as they are stored, and the file's own mask or alpha if it has one."""

    def read(
        self, window: Window | None = None, bands: Sequence[int] | None = None
    ) -> StoredPixels:
        """The pixels of a window that lies inside the image; by default, all of them."""
        window = window or Window(0, 0, self.width, self.height)
        bands = list(bands or self.bands)
        pixels, valid = self.read_stored(window, bands)
        masks = [nodata.certain_nodata(pixels, self.nodata)]
        for value in nodata.doubtful_values(pixels.dtype, len(bands), self.nodata):
            masks.append(self._filled_with(value, pixels, window, bands))
        for mask in masks:
            if mask is not None:
                valid = ~mask if valid is None else valid & ~mask
        return StoredPixels(pixels, None if valid is None or valid.all() else valid)

    def _filled_with(
        self, value: float, pixels: np.ndarray, window: Window, bands: list[int]
    ) -> np.ndarray | None:
        """Where `value` is a fill and no object. The answer is the same in any window."""
        mask = nodata.equal_in_all_bands(pixels, value)
        if mask is None or (mask.all() and max(mask.shape) > nodata.LARGEST_OBJECT):
            return mask
        if mask.sum() == mask[3:-3, 3:-3].sum():
            return nodata.without_objects(pixels, mask, value)
        around = window.grown(nodata.LARGEST_OBJECT + 4, self.width, self.height)
        if around != window:
            pixels = self.read_stored(around, bands).pixels
        mask = nodata.without_objects(pixels, (pixels == value).all(axis=2), value)
        return mask[window.seen_from(around).slices]

    def corners(self, bands: list[int]) -> np.ndarray:
        """(4, bands): the stored values of its corner pixels, which are read only once."""
        if tuple(bands) not in self._corners:
            places = [(x, y) for y in (0, self.height - 1) for x in (0, self.width - 1)]
            values = [self.read_stored(Window(x, y, 1, 1), bands).pixels[0, 0] for x, y in places]
            self._corners[tuple(bands)] = np.array(values)
        return self._corners[tuple(bands)]

    @cached_property
    def _corners(self) -> dict[tuple[int, ...], np.ndarray]:
        return {}

    def close(self) -> None:  # noqa: B027
        """Release the files, if there are any."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def resolution(self) -> tuple[float, float] | None:
        """Metres on the ground per pixel, across and down, at the centre."""
        return self.ground.resolution_at(self.width / 2, self.height / 2) if self.ground else None

    @property
    def aspect(self) -> float:
        """A pixel's width over its height, on the ground. Within 1 %, it counts as square."""
        across, down = self.resolution or (1, 1)
        return 1.0 if abs(across / down - 1) < 0.01 else across / down

    def windows(self, pixels: int = 2**22) -> Iterator[Window]:
        """Strips that cover the image, of about `pixels` each."""
        rows = max(1, pixels // self.width)
        for y in range(0, self.height, rows):
            yield Window(0, y, self.width, min(rows, self.height - y))

    def sample_windows(self, per_side: int, size: int) -> list[Window]:
        """As `spread_windows`. In a large image they start on multiples of their size, so that each
        lies within one block of a file of the usual layouts.
        """
        windows = self.spread_windows(per_side, size)
        if min(self.width, self.height) < 2 * per_side * size:
            return windows
        return [Window(x - x % size, y - y % size, size, size) for x, y, _, _ in windows]

    def spread_windows(self, per_side: int, size: int) -> list[Window]:
        """A sample of the image: at most `per_side` squared windows of up to `size` px."""

        def spans(length: int) -> list[tuple[int, int]]:
            edges = np.linspace(0, length, min(per_side, -(-length // size)) + 1).astype(int)
            return [
                (max(a, (a + b - size) // 2), min(size, b - a)) for a, b in pairwise(edges.tolist())
            ]

        return [Window(x, y, w, h) for y, h in spans(self.height) for x, w in spans(self.width)]


class Place(Scene):
    """Where a scene lies, without its pixels or its files."""

    def __init__(self, scene: Scene):
        self.name = scene.name
        self.path = scene.path
        self.ground = scene.ground
        self.width, self.height = scene.width, scene.height

    def read_stored(self, window: Window, bands: list[int]) -> StoredPixels:
        raise TypeError(f"the pixels of {self.name} were not kept")


def select_bands(pixels: np.ndarray, bands: Sequence[int]) -> np.ndarray:
    everything = list(bands) == list(range(1, pixels.shape[2] + 1))
    return pixels if everything else pixels[..., [band - 1 for band in bands]]


def dates_of(scenes: Sequence[Scene]) -> list[str | None]:
    named = dates_in_names([scene.path for scene in scenes])
    return [scene.date or date for scene, date in zip(scenes, named)]
