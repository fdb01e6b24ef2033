"""Opening a raster file so that its content can name no other file and no URL.

GDAL picks a driver by content, and several drivers read text that points elsewhere. So a file
with an image's suffix is opened only by drivers that hold their own pixels.
"""

from pathlib import Path

import rasterio
from rasterio.errors import RasterioError

from speckdet.errors import SpeckDetError

PICTURE_DRIVERS = ("PNG", "JPEG", "BMP", "WEBP", "GIF")
# People rename pictures without converting them, so these suffixes share their drivers.
_ANY_IMAGE = ("GTiff", *PICTURE_DRIVERS, "JP2OpenJPEG")
_DRIVERS = {
    **dict.fromkeys(
        (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jp2"), _ANY_IMAGE
    ),
    ".img": ("HFA", "ENVI"),
    ".ntf": ("NITF",),
    ".nitf": ("NITF",),
}
IMAGE_SUFFIXES = set(_DRIVERS)
#: Rasters that are read only when the user names them.
OTHER_RASTER_SUFFIXES = {
    *(".vrt", ".nc", ".hdf", ".h5", ".he5", ".ecw", ".sid", ".bil", ".bsq", ".bip", ".pix"),
    *(".rst", ".grd", ".asc", ".gif", ".j2k", ".kea", ".mrf", ".heic", ".avif", ".jxl"),
}
#: GDAL opens these side files with any driver. Each has to start as the real thing does.
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIDE_FILES = {".ovr": _TIFF, ".msk": _TIFF, ".aux": (b"EHFA_HEADER_TAG\0",)}


def open_raster_file(path: Path, address: str | None, **options: int) -> rasterio.DatasetReader:
    """`address` is GDAL's name for it, if it lies in an archive. `options` are GDAL's."""
    drivers = _DRIVERS.get(path.suffix.lower())
    if drivers is None:  # No search finds such a file, so the user has named it.
        return rasterio.open(path, **options)
    _check_side_files(path)
    file = rasterio.DatasetReader(address or path.absolute(), driver=list(drivers), **options)
    named = [
        value for key, value in file.tags(ns="OVERVIEWS").items() if key.upper() == "OVERVIEW_FILE"
    ]
    if not named and file.driver == "HFA":  # A large one keeps its pixels in a file that it names.
        named = [
            str(other)
            for other in map(Path, file.files)
            if other.parent != path.absolute().parent or not other.name.startswith(path.stem)
        ]
    if named:
        file.close()
        raise SpeckDetError(
            f"{path}: it takes pixels from another file, {named[0][:200]}, which an image may not "
            "do. Export it as a plain GeoTIFF."
        )
    return file


def _check_side_files(path: Path) -> None:
    for suffix, starts in _SIDE_FILES.items():
        stems = (path.name, path.stem) if suffix == ".aux" else (path.name,)
        for side in (path.with_name(s + end) for s in stems for end in (suffix, suffix.upper())):
            if not side.is_file():
                continue
            with side.open("rb") as file:
                start = file.read(16)
            if start.startswith(_TIFF):
                _check_side_tiff(side)
            elif not start.startswith(starts):
                raise SpeckDetError(
                    f"{side}: this side file of {path.name} is not what its suffix says, and could "
                    "name other files. Delete it."
                )


def _check_side_tiff(side: Path) -> None:
    """It may have side files and tags of its own."""
    _check_side_files(side)
    try:
        with rasterio.DatasetReader(side.absolute(), driver=["GTiff"]) as file:
            if file.tags(ns="OVERVIEWS"):
                raise SpeckDetError(f"{side}: this side file names another file. Delete it.")
    except RasterioError as error:
        raise SpeckDetError(f"{side}: this side file is damaged. Delete it.") from error
