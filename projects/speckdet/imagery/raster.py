"""The one reader of pixels, for training and inference alike."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import rasterio
import rasterio.warp
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from speckdet.errors import SpeckDetError

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jp2"}
MAX_PIXELS = 10**10
#: PNG, JPEG and their like can only be decoded from the top, so windows of them are not cheap.
MAX_PICTURE_PIXELS = 5 * 10**8
MIN_CACHE_BYTES = 2**27
_PICTURE_DRIVERS = {"PNG", "JPEG", "BMP", "WEBP", "GIF"}
_RGB = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]

# A plain picture is as welcome as a map. The filter is global because readers run in threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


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


class Raster(ABC):
    """An image that is read by windows."""

    name: str
    width: int
    height: int
    dtype: str
    #: The numbers, from 1, of the bands that hold imagery: not alpha, and red first where tagged.
    bands: list[int]
    #: How many bands can be asked for by number.
    count: int
    crs: rasterio.crs.CRS | None = None
    transform: rasterio.Affine = rasterio.Affine.identity()

    @abstractmethod
    def read(self, window: Window | None = None, bands: Sequence[int] | None = None) -> Patch:
        """The pixels of a window that lies inside the image; by default, all of them."""

    def close(self) -> None:  # noqa: B027
        """Release the file, if there is one."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def georeferenced(self) -> bool:
        return (
            self.crs is not None
            and (self.crs.is_projected or self.crs.is_geographic)
            and not self.transform.is_identity
        )

    @property
    def resolution(self) -> float | None:
        """Metres on the ground per pixel at the centre, which is not Web Mercator's unit."""
        if not self.georeferenced:
            return None
        x, y = self.width / 2, self.height / 2
        xs, ys = transformed(np.array([(x, y), (x + 1, y), (x, y + 1)]), self.transform).T
        try:
            lon, lat = rasterio.warp.transform(self.crs, "EPSG:4326", xs, ys)
            earth = np.transpose(rasterio.warp.transform(4326, 4978, lon, lat, [0, 0, 0]))
        except Exception:  # GDAL's errors have no public base class.
            return None
        area = np.linalg.norm(np.cross(earth[1] - earth[0], earth[2] - earth[0]))
        return math.sqrt(area) if 0 < area < math.inf else None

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


class ArrayRaster(Raster):
    """Pixels that are already in memory: (H, W) or (H, W, bands), red first."""

    def __init__(self, pixels: np.ndarray, valid: np.ndarray | None = None, name: str = "array"):
        if pixels.ndim not in (2, 3) or 0 in pixels.shape or pixels.dtype.kind not in "uif":
            raise SpeckDetError(
                f"An array of shape {pixels.shape} and type {pixels.dtype} is not an image. Pass "
                "numbers shaped (height, width) or (height, width, bands)."
            )
        self._pixels, self._valid = np.atleast_3d(pixels), valid
        self.name, self.dtype = name, pixels.dtype.name
        self.height, self.width, self.count = self._pixels.shape
        self.bands = list(range(1, self.count + 1))

    def read(self, window: Window | None = None, bands: Sequence[int] | None = None) -> Patch:
        area = (window or Window(0, 0, self.width, self.height)).slices
        valid = None if self._valid is None else self._valid[area]
        return _patch(_select(self._pixels[area], bands or self.bands), valid)


class FileRaster(Raster):
    """Anything that GDAL opens. EXIF orientation is applied, as viewers and labelling tools do."""

    def __init__(self, path: Path):
        self.name = str(path)
        if not path.is_file():
            raise SpeckDetError(f"{path}: no such image. Check the path.")
        self._cache_bytes = MIN_CACHE_BYTES
        with self._decoding():
            self._file = file = rasterio.open(path)
            self._refuse_unreadable()
            self.width, self.height, self.count = file.width, file.height, file.count
            self.dtype, self.crs, self.transform = file.dtypes[0], file.crs, file.transform
            self._find_bands()
            self.orientation = _orientation(file)
        # GDAL would take 5 % of the machine's memory. One row of tiles is what gets read twice.
        row_bytes = self.width * self.count * np.dtype(self.dtype).itemsize
        self._cache_bytes = max(MIN_CACHE_BYTES, 1280 * row_bytes)
        if self.orientation > 4:
            self.width, self.height = self.height, self.width

    def close(self) -> None:
        self._file.close()

    def read(self, window: Window | None = None, bands: Sequence[int] | None = None) -> Patch:
        file, bands = self._file, list(bands or self.bands)
        stored = rasterio.windows.Window(
            *self._stored(window or Window(0, 0, self.width, self.height))
        )
        with self._decoding():
            if self._palette is not None:
                pixels = _select(self._palette[file.read(1, window=stored)], bands)
            else:
                pixels = file.read(bands, window=stored).transpose(1, 2, 0)
            valid = None
            if self._alpha:
                valid = file.read(self._alpha, window=stored) > 0
            elif self._masked:
                valid = file.read_masks(sorted(set(self._masked)), window=stored).any(axis=0)
        return _patch(self._upright(pixels), None if valid is None else self._upright(valid))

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


def open_raster(image: str | Path | np.ndarray) -> Raster:
    if isinstance(image, str | Path):
        return FileRaster(Path(image))
    return ArrayRaster(np.asarray(image))


def transformed(points: np.ndarray, transform: rasterio.Affine) -> np.ndarray:
    """(..., 2) points as x and y."""
    matrix = np.reshape(transform[:6], (2, 3))
    return points @ matrix[:, :2].T + matrix[:, 2]


def _orientation(file: rasterio.DatasetReader) -> int:
    """The EXIF orientation of a photo. A georeferenced image is placed by its transform."""
    if file.driver != "JPEG" or not file.transform.is_identity:
        return 1
    tag = file.tags().get("EXIF_Orientation", "1")
    return int(tag) if tag in list("12345678") else 1


def _select(pixels: np.ndarray, bands: Sequence[int]) -> np.ndarray:
    everything = list(bands) == list(range(1, pixels.shape[2] + 1))
    return pixels if everything else pixels[..., [band - 1 for band in bands]]


def _patch(pixels: np.ndarray, valid: np.ndarray | None) -> Patch:
    if pixels.dtype.kind == "f":
        finite = np.isfinite(pixels).all(axis=2)
        valid = finite if valid is None else valid & finite
    return Patch(pixels, None if valid is None or valid.all() else valid)
