"""A scene that is one raster file."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
import rasterio.warp
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from speckdet.errors import SpeckDetError
from speckdet.imagery.georeference import Georeference
from speckdet.imagery.scene import Patch, Scene, Window, make_patch, select_bands

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jp2"}
MAX_PIXELS = 10**10
#: PNG, JPEG and their like can only be decoded from the top, so windows of them are not cheap.
MAX_PICTURE_PIXELS = 5 * 10**8
MIN_CACHE_BYTES = 2**27
_PICTURE_DRIVERS = {"PNG", "JPEG", "BMP", "WEBP", "GIF"}
_RGB = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]

# A plain picture is as welcome as a map. The filter is global because readers run in threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class RasterScene(Scene):
    """Anything that GDAL opens. EXIF orientation is applied, as viewers and labelling tools do."""

    def __init__(self, path: Path):
        self.name, self.path = str(path), path
        self._handle: rasterio.DatasetReader | None = None
        self._cache_bytes = MIN_CACHE_BYTES
        with self._decoding():
            file = self._file
            self._refuse_unreadable()
            self.width, self.height, self.count = file.width, file.height, file.count
            self.dtype, self.ground = file.dtypes[0], _georeference(file)
            self._find_bands()
            self.orientation = _orientation(file)
        # GDAL would take 5 % of the machine's memory. One row of tiles is what gets read twice.
        row_bytes = self.width * self.count * np.dtype(self.dtype).itemsize
        self._cache_bytes = max(MIN_CACHE_BYTES, 1280 * row_bytes)
        if self.orientation > 4:
            self.width, self.height = self.height, self.width

    @property
    def _file(self) -> rasterio.DatasetReader:
        if self._handle is None:
            if not self.path.is_file():
                raise SpeckDetError(f"{self.name}: no such image. Check the path.")
            self._handle = rasterio.open(self.path)
        return self._handle

    def close(self) -> None:
        if self._handle is not None:
            self._handle.close()
            self._handle = None

    def read(self, window: Window | None = None, bands: Sequence[int] | None = None) -> Patch:
        bands = list(bands or self.bands)
        stored = rasterio.windows.Window(
            *self._stored(window or Window(0, 0, self.width, self.height))
        )
        with self._decoding():
            file = self._file
            if self._palette is not None:
                pixels = select_bands(self._palette[file.read(1, window=stored)], bands)
            else:
                pixels = file.read(bands, window=stored).transpose(1, 2, 0)
            valid = None
            if self._alpha:
                valid = file.read(self._alpha, window=stored) > 0
            elif self._masked:
                valid = file.read_masks(sorted(set(self._masked)), window=stored).any(axis=0)
        return make_patch(self._upright(pixels), None if valid is None else self._upright(valid))

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            # By default GDAL fills in what a cut-off PNG lacks, and lists the whole folder
            # in search of side files at each opening.
            with rasterio.Env(
                GDAL_PNG_WHOLE_IMAGE_OPTIM=False,
                GDAL_DISABLE_READDIR_ON_OPEN=True,
                GDAL_CACHEMAX=self._cache_bytes,
            ):
                yield
        except RasterioError as error:
            raise SpeckDetError(
                f"{self.name}: not an image, or cut short or damaged ({error.__cause__ or error}). "
                "Copy or export it again."
            ) from error

    def _refuse_unreadable(self) -> None:
        file = self._file
        limit = MAX_PICTURE_PIXELS if file.driver in _PICTURE_DRIVERS else MAX_PIXELS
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
        file, meanings = self._file, list(self._file.colorinterp)
        self._palette, self._alpha = None, None
        self.bands = list(file.indexes)
        if meanings[-1] == ColorInterp.alpha and file.count > 1 and self._is_alpha(file.count):
            self._alpha = self.bands.pop()
        if set(meanings[:3]) == set(_RGB):
            self.bands[:3] = [meanings.index(colour) + 1 for colour in _RGB]
        flags = file.mask_flag_enums[0]
        self._masked = [] if {MaskFlags.all_valid, MaskFlags.alpha} & set(flags) else self.bands
        if meanings[0] == ColorInterp.palette:
            colours = file.colormap(1)
            self._palette = np.zeros((np.iinfo(self.dtype).max + 1, 3), np.uint8)
            self._palette[list(colours)] = [colour[:3] for colour in colours.values()]
            self.bands, self.count, self.dtype = [1, 2, 3], 3, "uint8"

    def _is_alpha(self, band: int) -> bool:
        """GDAL tags the fourth band of any 8-bit TIFF as alpha, even when it is near infrared.

        A mask has two values nearly everywhere, and imagery has many.
        """
        file = self._file
        if file.driver in _PICTURE_DRIVERS:
            return True
        windows = [rasterio.windows.Window(*window) for window in self.spread_windows(4, 32)]
        values = np.concatenate([file.read(band, window=window).ravel() for window in windows])
        shown = values[values > 0]
        return not shown.size or (shown == shown.max()).mean() > 0.5

    def _stored(self, window: Window) -> Window:
        """Where a window of the upright image lies in the file."""
        x, y, width, height = window
        if self.orientation in (2, 3, 6, 7):
            x = self.width - x - width
        if self.orientation in (3, 4, 7, 8):
            y = self.height - y - height
        return Window(y, x, height, width) if self.orientation > 4 else Window(x, y, width, height)

    def _upright(self, array: np.ndarray) -> np.ndarray:
        if self.orientation > 4:
            array = array.swapaxes(0, 1)
        if self.orientation in (2, 3, 6, 7):
            array = array[:, ::-1]
        return array[::-1] if self.orientation in (3, 4, 7, 8) else array


def _georeference(file: rasterio.DatasetReader) -> Georeference | None:
    on_earth = file.crs is not None and (file.crs.is_projected or file.crs.is_geographic)
    if on_earth and not file.transform.is_identity:
        return Georeference(file.crs, file.transform)
    return None


def _orientation(file: rasterio.DatasetReader) -> int:
    """The EXIF orientation of a photo. A georeferenced image is placed by its transform."""
    if file.driver != "JPEG" or not file.transform.is_identity:
        return 1
    tag = file.tags().get("EXIF_Orientation", "1")
    return int(tag) if tag in list("12345678") else 1
