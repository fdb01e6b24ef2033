"""A scene that is one raster file."""

import math
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning

from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.georeference import georeference
from speckdet.imagery.io.chunks import ChunkReader, Grid
from speckdet.imagery.io.drivers import PICTURE_DRIVERS
from speckdet.imagery.io.handles import Handles
from speckdet.imagery.io.orientation import orientation_of, stored_window, upright
from speckdet.imagery.io.side_files import possible_side_files, sources_of
from speckdet.imagery.io.tags import stated_bands, stated_moment, stated_sensor, stated_unit
from speckdet.imagery.scene import Band, Scene, StoredPixels, Window, select_bands
from speckdet.machine import cores

MAX_PIXELS = 10**10
#: PNG, JPEG and their like can only be decoded from the top, so windows of them are not cheap.
MAX_PICTURE_PIXELS = 5 * 10**8
MIN_CACHE_BYTES = 2**27
#: Their blocks are decoded each by itself. Those of a VRT say nothing of the files behind it.
_BLOCK_DRIVERS = ("GTiff", "JP2OpenJPEG")
#: In px. Up to this size a file, or beyond it a block, gains nothing from more threads.
_SMALL = 2**22
#: So many requests are under way at once, and so many threads decode at most.
_MOST_READERS = 16
_RGB = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]

# A plain picture is as welcome as a map. The filter is global because readers run in threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class RasterScene(Scene):
    """Anything that GDAL opens. EXIF orientation is applied, as viewers and labelling tools do."""

    def __init__(
        self,
        source: Path | str | rasterio.DatasetReader,
        archive: Path | None = None,
        overview_level: int | None = None,
    ):
        """`source` is a path, a URL, an open data set, or a member of the zip file `archive`."""
        self._handles = Handles(source, archive, overview_level)
        self.path = self._handles.path
        self.name = self._handles.name
        self._chunk_reader: ChunkReader | None = None
        self._chunk_bands: list[int] = []
        self._overviews: dict[int, RasterScene] = {}
        self._handles.use(self._describe, MIN_CACHE_BYTES)
        # What gets read twice is a row of blocks.
        row_bytes = self.width * self.count * np.dtype(self.dtype).itemsize
        self.cache_bytes = max(MIN_CACHE_BYTES, 1280 * row_bytes)
        if self.orientation > 4:
            self.width, self.height = self.height, self.width

    def _describe(self, file: rasterio.DatasetReader) -> None:
        self._refuse_unreadable(file)
        self.width = file.width
        self.height = file.height
        self.count = file.count
        self.dtype = file.dtypes[0]
        self.nodata = file.nodata
        self.sequential = file.driver in PICTURE_DRIVERS
        self._stated = stated_bands(file)
        self.unit = stated_unit(file)
        self.sensor = stated_sensor(file, self.path.name)
        self.date, self.time = stated_moment(file)
        self._find_bands(file)
        local_path = None if self._handles.url else self.path
        try:
            self.ground = georeference(file, local_path)
        except ValueError as error:
            self.georeferencing_fault = str(error)
        self.orientation = 1 if self.ground else orientation_of(file, local_path)
        self._block_height, self._block_width = file.block_shapes[0]
        self.readers = self._readers_for(file)

    def _readers_for(self, file: rasterio.DatasetReader) -> int:
        has_blocks = file.driver in _BLOCK_DRIVERS and math.prod(file.block_shapes[0]) <= _SMALL
        if not has_blocks or self._handles.is_borrowed or self.orientation != 1:
            return 0
        if self._handles.url:
            return _MOST_READERS
        return min(cores(), _MOST_READERS) if file.width * file.height > _SMALL else 0

    def close(self) -> None:
        self.stop_expecting()
        self._chunk_reader = None
        self._handles.close()
        for overview in self._overviews.values():
            overview.close()

    def band(self, number: int) -> Band:
        return self._stated[number - 1]

    def sources(self, bands: Sequence[int] | None = None) -> list[Path | str]:
        if single := self._handles.url or self._handles.archive:  # It has no side files there.
            return [single]
        found = self._handles.use(sources_of, self.cache_bytes)
        beside = [*possible_side_files(self.path), *self.metadata_sources]
        return list(dict.fromkeys([self.path, *beside, *found]))

    def overview(self, most_factor: float) -> Scene | None:
        if not self.readers or self._palette is not None:
            return None
        factors = self._handles.use(self._overview_factors, self.cache_bytes)
        suitable = [factor for factor in factors if factor <= most_factor]
        if not suitable:
            return None
        level = factors.index(max(suitable))
        if level not in self._overviews:
            self._overviews[level] = RasterScene(self._handles.source, self._handles.archive, level)
        overview = self._overviews[level]
        has_our_mask = (overview._alpha, overview._masked) == (self._alpha, self._masked)
        return overview if has_our_mask and overview.orientation == 1 else None

    def _overview_factors(self, file: rasterio.DatasetReader) -> list[int]:
        if file.tags(ns="OVERVIEWS"):  # They would be read from wherever the file says.
            return []
        factors = file.overviews(1)
        for side in map(Path, file.files[1:]):
            if side.suffix.lower() == ".ovr" and side.stat().st_mtime < self.path.stat().st_mtime:
                return []
        return factors

    def expect(self, windows: Sequence[Window], bands: list[int], spare_bytes: int) -> None:
        if not self.readers:
            return
        self.stop_expecting()
        whole = Window(0, 0, self.width, self.height)
        grid = Grid.of_blocks(whole, self._block_width, self._block_height)
        band_bytes = grid.width * grid.height * np.dtype(self.dtype).itemsize
        # GDAL has to hold only the blocks that are being decoded, with all their bands.
        cache_bytes = (self.readers + 1) * band_bytes * (self.count + 1)
        decode = partial(self._decode, bands=bands, cache_bytes=cache_bytes)
        spare = spare_bytes // (band_bytes * len(bands))
        reader = ChunkReader(decode, grid, windows, self.readers, spare)
        if self._chunk_reader and bands == self._chunk_bands:
            reader.take_over(self._chunk_reader)
        self._chunk_reader = reader
        self._chunk_bands = bands

    def stop_expecting(self) -> None:
        if self._chunk_reader:
            self._chunk_reader.stop()

    def read_stored(self, window: Window, bands: list[int]) -> StoredPixels:
        reader = self._chunk_reader
        if reader and bands == self._chunk_bands and (stored := reader.read(window)):
            return stored
        in_file = stored_window(window, self.orientation, self.width, self.height)
        pixels, valid = self._decode(in_file, bands, self.cache_bytes)
        return StoredPixels(
            upright(pixels, self.orientation),
            None if valid is None else upright(valid, self.orientation),
        )

    def _decode(self, window: Window, bands: list[int], cache_bytes: int) -> StoredPixels:
        read = partial(self._read, window=rasterio.windows.Window(*window), bands=bands)
        return self._handles.use(read, cache_bytes)

    def _read(
        self, file: rasterio.DatasetReader, window: rasterio.windows.Window, bands: list[int]
    ) -> StoredPixels:
        valid = None
        if self._palette is not None:
            colours = self._palette[file.read(1, window=window)]
            pixels = select_bands(colours[..., :3], bands)
            valid = colours[..., 3] > 0
        else:
            # GDAL interleaves the bands as it reads, which spares a slow copy.
            pixels = np.empty((window.height, window.width, len(bands)), self.dtype)
            file.read(bands, window=window, out=pixels.transpose(2, 0, 1))
        if self._alpha:
            valid = file.read(self._alpha, window=window) > 0
        elif self._masked:
            valid = file.read_masks(1, window=window) > 0
        return StoredPixels(pixels, valid)

    def _refuse_unreadable(self, file: rasterio.DatasetReader) -> None:
        limit = MAX_PICTURE_PIXELS if file.driver in PICTURE_DRIVERS else MAX_PIXELS
        if file.width * file.height > limit:
            remedy = "Convert it to a tiled GeoTIFF" if limit < MAX_PIXELS else "Cut it into parts"
            raise SpeckDetError(
                f"{self.name}: {file.width:,} x {file.height:,} px is over the limit of "
                f"{limit // 10**6:,} megapixels for {file.driver}. {remedy}."
            )
        if len(set(file.dtypes)) != 1 or file.dtypes[0].startswith("complex"):
            raise SpeckDetError(
                f"{self.name}: its bands are of type {', '.join(file.dtypes) or 'none'}. Export "
                "them as one image of integers or floats."
            )

    def _find_bands(self, file: rasterio.DatasetReader) -> None:
        meanings = list(file.colorinterp)
        self._palette = None
        alphas = (band for band in file.indexes if self._is_alpha(file, band))
        self._alpha = next(alphas, None) if file.count > 1 else None
        self.bands = [band for band in file.indexes if band != self._alpha]
        if {meanings[band - 1] for band in self.bands[:3]} == set(_RGB):
            self.bands[:3] = [meanings.index(colour) + 1 for colour in _RGB]
        self._masked = file.mask_flag_enums[0] == [MaskFlags.per_dataset]
        bits = int(file.tags(1, "IMAGE_STRUCTURE").get("NBITS", 8))
        if meanings[0] == ColorInterp.palette or (bits < 8 and file.count == 1):
            greys = {v: (*[v * 255 // (2**bits - 1)] * 3, 255) for v in range(2 ** min(bits, 8))}
            colours = file.colormap(1) if meanings[0] == ColorInterp.palette else greys
            self._palette = np.zeros((np.iinfo(self.dtype).max + 1, 4), np.uint8)
            self._palette[list(colours)] = list(colours.values())
            self.bands = [1, 2, 3]
            self.count = 3
            self.dtype = "uint8"
            self.nodata = None
            self._stated = [Band(colour.name) for colour in _RGB]

    def _is_alpha(self, file: rasterio.DatasetReader, band: int) -> bool:
        """GDAL tags the fourth band of any 8-bit TIFF as alpha, even when it is near infrared.

        A mask has two values nearly everywhere, and imagery has many.
        """
        described = (file.descriptions[band - 1] or "").strip().lower() == "alpha"
        if not described and file.colorinterp[band - 1] != ColorInterp.alpha:
            return False
        if described or file.driver in PICTURE_DRIVERS:
            return True
        if self.band(band).name:
            return False
        windows = [rasterio.windows.Window(*window) for window in self.spread_windows(4, 32)]
        values = np.concatenate([file.read(band, window=window).ravel() for window in windows])
        shown = values[values > 0]
        return not shown.size or (shown == shown.max()).mean() > 0.5
