"""GDAL's handles on one raster. A handle serves one thread at a time, so there may be several."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import rasterio
from rasterio.errors import RasterioError

from speckdet.errors import SpeckDetError
from speckdet.imagery.io.block_cache import BLOCK_CACHE
from speckdet.imagery.io.drivers import open_raster_file
from speckdet.imagery.io.remote import with_retries, without_secrets
from speckdet.imagery.io.urls import HTTP_SETTINGS, file_name, is_url, public_name

T = TypeVar("T")
#: For a URL's further handles. The first one asks the server, and clears the cache when it closes.
_FROM_CACHE = {"CPL_VSIL_CURL_NON_CACHED": ""}


@lru_cache(maxsize=1024)
def _header_lock(url: str | None) -> threading.Lock:
    """Opening a URL fetches its header into GDAL's one cache, and closing drops it from there."""
    return threading.Lock()


class Handles:
    """They are opened as they are needed. A data set that the user has opened is the only one."""

    def __init__(
        self,
        source: Path | str | rasterio.DatasetReader,
        archive: Path | None,
        overview_level: int | None,
    ):
        self.source = source
        self.archive = archive
        self.url = None
        self.is_borrowed = not isinstance(source, Path | str)
        self._address = None
        self._options = {} if overview_level is None else {"OVERVIEW_LEVEL": overview_level}
        self._idle: list[rasterio.DatasetReader] = []
        self._has_header = False
        if archive:
            self.path = archive / source
            self._address = f"/vsizip/{{{archive.absolute()}}}/{source}"
        elif isinstance(source, Path):
            self.path = source
        elif isinstance(source, str):
            self.path = file_name(source)
            self.url = source
        else:
            self.path = Path(public_name(source.name) if is_url(source.name) else source.name)
        self.name = public_name(self.url) if self.url else str(self.path)

    def use(self, read: Callable[[rasterio.DatasetReader], T], cache_bytes: int) -> T:
        """`read` gets a handle that no other thread has. A server gets more than one try."""
        with BLOCK_CACHE.sized(cache_bytes):
            return with_retries(lambda: self._try(read)) if self.url else self._try(read)

    def close(self) -> None:
        self._has_header = False
        while file := self._take_idle():
            file.close()

    def _try(self, read: Callable[[rasterio.DatasetReader], T]) -> T:
        settings = {
            **HTTP_SETTINGS,
            # Else it fills in what a cut-off PNG lacks.
            "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
            # Else it lists the whole folder at each opening, in search of side files.
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR" if self.url or self._address else True,
        }
        try:
            with rasterio.Env(**settings):
                return read(self.source) if self.is_borrowed else self._with_a_handle(read)
        except RasterioError as error:
            # A VRT, or a data set that the user opened, may read from a URL too.
            cause = without_secrets(str(error.__cause__ or error), self.url or "")
            if self.url:
                raise SpeckDetError(
                    f"{self.name} could not be read ({cause}). Check the address and the "
                    "connection, or download the file."
                ) from None
            raise SpeckDetError(
                f"{self.name}: not an image, or cut short or damaged ({cause}). Copy or export it "
                "again."
            ) from None

    def _with_a_handle(self, read: Callable[[rasterio.DatasetReader], T]) -> T:
        file = self._take_idle() or self._open()
        try:
            result = read(file)
        except BaseException as error:
            with _header_lock(self.url), suppress(RasterioError):
                file.close()  # It would remember a server's bad reply.
                if self.url and isinstance(error, RasterioError):
                    rasterio.open(self.url).close()  # So would GDAL's cache, which this clears.
            raise
        self._idle.append(file)
        return result

    def _take_idle(self) -> rasterio.DatasetReader | None:
        try:
            return self._idle.pop()
        except IndexError:  # Looking first would race with the other threads.
            return None

    def _open(self) -> rasterio.DatasetReader:
        if self.url:
            # rasterio keeps the GIL while it reads the masks' flags. If that waited for another
            # thread's request of the same bytes, which needs the GIL to log, both would hang.
            with _header_lock(self.url):
                with rasterio.Env(**(_FROM_CACHE if self._has_header else {})):
                    file = rasterio.open(self.url, **self._options)
                    _ = file.mask_flag_enums
                self._has_header = True
            return file
        if not (self._address or self.path.is_file()):
            raise SpeckDetError(f"{self.name}: no such image. Check the path.")
        return open_raster_file(self.path, self._address, **self._options)
