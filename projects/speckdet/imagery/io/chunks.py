"""Decoding a file in several threads, and each of its blocks only once.

GDAL keeps decoded blocks for each handle apart. So threads that read overlapping windows by
themselves would each decode the blocks that they share, which for a file in strips is all of them.
"""

import mmap
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from speckdet.imagery.scene import StoredPixels, Window

#: Blocks are joined to about this size in px, so that a call or a request is worth its cost.
_WIDTH, _PIXELS = 1024, 2**18


class Grid(NamedTuple):
    """Divides an image into chunks of whole blocks."""

    image: Window
    width: int
    height: int

    @classmethod
    def of_blocks(cls, image: Window, block_width: int, block_height: int) -> "Grid":
        width = block_width * max(1, _WIDTH // block_width)
        return cls(image, width, block_height * max(1, _PIXELS // (width * block_height)))

    def chunks(self, window: Window) -> list[Window]:
        left, top, right, bottom = window.bounds
        rows = range(top - top % self.height, bottom, self.height)
        columns = range(left - left % self.width, right, self.width)
        return [
            Window(x, y, self.width, self.height).inside(self.image)
            for y, x in product(rows, columns)
        ]


class ChunkReader:
    """Any thread may read any window. A chunk is kept until the last expected window has had it."""

    def __init__(
        self,
        decode: Callable[[Window], StoredPixels],
        grid: Grid,
        expected: Sequence[Window],
        threads: int,
        spare: int,
    ):
        """Any thread may call `decode`. So many `spare` chunks are kept beyond their last use."""
        self._decode = decode
        self._grid = grid
        self._most_spare = spare
        self._ahead = threads
        self._expected = Counter(expected)
        self._uses = Counter(chain.from_iterable(map(grid.chunks, expected)))
        self._order = list(self._uses)
        self._places = {chunk: place for place, chunk in enumerate(self._order)}
        self._started = 0  # of `_order`
        self._needed: dict[Window, Future[StoredPixels]] = {}
        self._spare: dict[Window, Future[StoredPixels]] = {}  # the oldest first
        self._pool: ThreadPoolExecutor | None = ThreadPoolExecutor(threads)
        self._lock = threading.Lock()

    def take_over(self, earlier: "ChunkReader") -> None:
        """What a stopped reader of the same bands has decoded, as far as this one needs it."""
        for chunk, decoded in (earlier._needed | earlier._spare).items():
            if self._uses[chunk] and not decoded.cancelled() and not decoded.exception():
                self._needed[chunk] = decoded

    def stop(self) -> None:
        """Ends its threads. It keeps what they have decoded, for `take_over`."""
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(cancel_futures=True)

    def read(self, window: Window) -> StoredPixels | None:
        """None once it has been stopped."""
        with self._lock:
            if not self._pool:
                return None
            futures = self._claim(window, self._pool)
        try:
            return _joined({chunk: future.result() for chunk, future in futures.items()}, window)
        except CancelledError:
            return None

    def _claim(self, window: Window, pool: ThreadPoolExecutor) -> dict[Window, Future]:
        futures = {chunk: self._future(chunk, pool) for chunk in self._grid.chunks(window)}
        if self._expected[window]:
            self._expected[window] -= 1
            self._uses.subtract(list(futures))
            end = max(self._places[chunk] for chunk in futures) + 1 + self._ahead
            for chunk in self._order[self._started : end]:
                if self._uses[chunk]:
                    self._future(chunk, pool)
            self._started = max(self._started, end)
        for chunk in futures:
            if not self._uses[chunk]:
                self._spare[chunk] = self._needed.pop(chunk)
        while len(self._spare) > self._most_spare:
            del self._spare[next(iter(self._spare))]
        return futures

    def _future(self, chunk: Window, pool: ThreadPoolExecutor) -> Future:
        if chunk in self._spare:
            self._needed[chunk] = self._spare.pop(chunk)
        elif chunk not in self._needed:
            self._needed[chunk] = pool.submit(self._load, chunk)
        return self._needed[chunk]

    def _load(self, chunk: Window) -> StoredPixels:
        """Into pages of its own. malloc would keep freed chunks in the heap of each thread."""
        pixels, valid = self._decode(chunk)
        pages = mmap.mmap(-1, pixels.nbytes, access=mmap.ACCESS_COPY)
        kept = np.ndarray(pixels.shape, pixels.dtype, pages)
        kept[:] = pixels
        return StoredPixels(kept, valid)


def _joined(chunks: dict[Window, StoredPixels], window: Window) -> StoredPixels:
    first = next(iter(chunks.values()))
    pixels = np.empty((window.height, window.width, first.pixels.shape[2]), first.pixels.dtype)
    valid = None if first.valid is None else np.empty(pixels.shape[:2], bool)
    for chunk, stored in chunks.items():
        shared = chunk.inside(window)
        source, target = shared.seen_from(chunk).slices, shared.seen_from(window).slices
        pixels[target] = stored.pixels[source]
        if valid is not None and stored.valid is not None:
            valid[target] = stored.valid[source]
    return StoredPixels(pixels, valid)
