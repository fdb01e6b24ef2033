"""A scene that is one raster file."""

import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.georeference import georeference
from speckdet.imagery.io.drivers import IMAGE_SUFFIXES, PICTURE_DRIVERS, open_raster_file
from speckdet.imagery.io.orientation import orientation_of, stored_window, upright
from speckdet.imagery.io.remote import with_retries, without_secrets
from speckdet.imagery.io.side_files import possible_side_files
from speckdet.imagery.io.tags import stated_bands, stated_moment, stated_sensor, stated_unit
from speckdet.imagery.io.urls import HTTP_SETTINGS, file_name, is_url, public_name
from speckdet.imagery.scene import Band, Scene, StoredPixels, Window, select_bands

T = TypeVar("T")
MAX_PIXELS = 10**10
#: PNG, JPEG and their like can only be decoded from the top, so windows of them are not cheap.
MAX_PICTURE_PIXELS = 5 * 10**8
MIN_CACHE_BYTES = 2**27
_RGB = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]

# A plain picture is as welcome as a map. The filter is global because readers run in threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class RasterScene(Scene):
    """Anything that GDAL opens. EXIF orientation is applied, as viewers and labelling tools do."""

    def __init__(self, source: Path | str | rasterio.DatasetReader, archive: Path | None = None):
        """`source` is a path, a URL, an open data set, or a member of the zip file `archive`."""
        self._handle: rasterio.DatasetReader | None = None
        self._borrowed = False
        self._url = None
        self._address = None
        self._archive = archive
        if archive:
            self.path = archive / source
            self._address = f"/vsizip/{{{archive.absolute()}}}/{source}"
        elif isinstance(source, Path):
            self.path = source
        elif isinstance(source, str):
            self.path = file_name(source)
            self._url = source
        else:
            self._handle = source
            self._borrowed = True
            self.path = Path(public_name(source.name) if is_url(source.name) else source.name)
        self.name = public_name(self._url) if self._url else str(self.path)
        self.cache_bytes = MIN_CACHE_BYTES
        self._attempt(self._describe)
        # GDAL would take 5 % of the machine's memory. What gets read twice is a row of blocks.
        row_bytes = self.width * self.count * np.dtype(self.dtype).itemsize
        self.cache_bytes = max(MIN_CACHE_BYTES, 1280 * row_bytes)
        if self.orientation > 4:
            self.width, self.height = self.height, self.width

    def _describe(self) -> None:
        file = self._file
        self._refuse_unreadable()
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
        self._find_bands()
        local_path = None if self._url else self.path
        try:
            self.ground = georeference(file, local_path)
        except ValueError as error:
            self.georeferencing_fault = str(error)
        self.orientation = 1 if self.ground else orientation_of(file, local_path)

    @property
    def _file(self) -> rasterio.DatasetReader:
        if self._handle is None:
            if not (self._url or self._address or self.path.is_file()):
                raise SpeckDetError(f"{self.name}: no such image. Check the path.")
            self._handle = (
                rasterio.open(self._url)
                if self._url
                else open_raster_file(self.path, self._address)
            )
        return self._handle

    def close(self) -> None:
        if self._handle is not None and not self._borrowed:
            self._handle.close()
            self._handle = None

    def band(self, number: int) -> Band:
        return self._stated[number - 1]

    def sources(self, bands: Sequence[int] | None = None) -> list[Path | str]:
        if single := self._url or self._archive:  # No side files are looked for there.
            return [single]
        found = self._attempt(lambda: _sources_of(self._file, set()))
        beside = [*possible_side_files(self.path), *self.metadata_sources]
        return list(dict.fromkeys([self.path, *beside, *found]))

    def read_stored(self, window: Window, bands: list[int]) -> StoredPixels:
        stored = stored_window(window, self.orientation, self.width, self.height)
        pixels, valid = self._attempt(lambda: self._read(rasterio.windows.Window(*stored), bands))
        return StoredPixels(
            upright(pixels, self.orientation),
            None if valid is None else upright(valid, self.orientation),
        )

    def _read(self, window: rasterio.windows.Window, bands: list[int]) -> StoredPixels:
        file = self._file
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

    def _attempt(self, read: Callable[[], T]) -> T:
        """A server gets more than one try."""
        return with_retries(lambda: self._try(read)) if self._url else self._try(read)

    def _try(self, read: Callable[[], T]) -> T:
        settings = {
            **HTTP_SETTINGS,
            # Else it fills in what a cut-off PNG lacks.
            "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
            # Else it lists the whole folder at each opening, in search of side files.
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR" if self._url or self._address else True,
            "GDAL_CACHEMAX": self.cache_bytes,
        }
        try:
            with rasterio.Env(**settings):
                return read()
        except RasterioError as error:
            self.close()
            # A VRT, or a data set that the user opened, may read from a URL too.
            cause = without_secrets(str(error.__cause__ or error), self._url or "")
            if self._url:
                raise SpeckDetError(
                    f"{self.name} could not be read ({cause}). Check the address and the "
                    "connection, or download the file."
                ) from None
            raise SpeckDetError(
                f"{self.name}: not an image, or cut short or damaged ({cause}). Copy or export it "
                "again."
            ) from None

    def _refuse_unreadable(self) -> None:
        file = self._file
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

    def _find_bands(self) -> None:
        file = self._file
        meanings = list(file.colorinterp)
        self._palette = None
        self._alpha = next(filter(self._is_alpha, file.indexes), None) if file.count > 1 else None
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

    def _is_alpha(self, band: int) -> bool:
        """GDAL tags the fourth band of any 8-bit TIFF as alpha, even when it is near infrared.

        A mask has two values nearly everywhere, and imagery has many.
        """
        file = self._file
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


def _sources_of(file: rasterio.DatasetReader, seen: set[str]) -> list[Path | str]:
    names = file.files
    return [source for name in names for source in _sources_behind(name, {*seen, *names[:1]})]


def _sources_behind(name: str, seen: set[str]) -> list[Path | str]:
    """Of a file that GDAL lists, by its name for it. A VRT lists its tiles, which may be VRTs."""
    address = re.sub(r"^(/vsi[a-z0-9_]+/)+", "", name)
    if is_url(address):
        return [address]
    if address != name:  # It lies in an archive, or else in a cloud's store, such as /vsis3/.
        member = Path(address.replace("{", "").replace("}", ""))
        return [next((path for path in (member, *member.parents) if path.is_file()), name)]
    path = Path(name)
    if path.suffix.lower() != ".vrt" or name in seen:
        is_image = path.suffix.lower() in IMAGE_SUFFIXES
        return [path, *possible_side_files(path)] if is_image else [path]
    with rasterio.open(path) as file:
        return _sources_of(file, seen | {name})
