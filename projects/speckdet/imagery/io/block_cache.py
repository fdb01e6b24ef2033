"""The size of GDAL's cache of decoded blocks, of which a process has only one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rasterio.env import get_gdal_config, set_gdal_config

_KEY = "GDAL_CACHEMAX"


class _BlockCache:
    def __init__(self) -> None:
        self._sizes: list[int] = []
        self._size_before = 0
        self._lock = threading.Lock()

    @contextmanager
    def sized(self, size: int) -> Iterator[None]:
        """In bytes. It has the largest size that a thread asks for, and afterwards its own again.

        By default that is 5 % of the machine's memory, all of which a large scene would fill.
        """
        with self._lock:
            if not self._sizes:
                self._size_before = get_gdal_config(_KEY)
            self._sizes.append(size)
            set_gdal_config(_KEY, max(self._sizes))
        try:
            yield
        finally:
            with self._lock:
                self._sizes.remove(size)
                set_gdal_config(_KEY, max(self._sizes, default=self._size_before))


BLOCK_CACHE = _BlockCache()
