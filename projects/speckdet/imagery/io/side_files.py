"""The files beside an image that place it on the ground, or hold its header or its mask."""

import re
from contextlib import suppress
from pathlib import Path

import rasterio
from rasterio import Affine

from speckdet.errors import SpeckDetError
from speckdet.files import read_text
from speckdet.imagery.io.drivers import IMAGE_SUFFIXES
from speckdet.imagery.io.urls import is_url


def world_files(path: Path) -> list[Path]:
    """The names that its world file may have, such as .pgw, .pngw and .wld for a PNG."""
    suffix = path.suffix
    return _beside(path, [f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"])


def read_world_file(path: Path) -> Affine:
    """Raises ValueError. GDAL's own reader takes 500,000.5 for 500, and no byte-order mark."""
    with suppress(ValueError, SpeckDetError):
        text = read_text(path)
        numbers = text.split() if "." in text else text.replace(",", ".").split()
        a, d, b, e, x, y = map(float, numbers)
        # It places the centre of the first pixel.
        return Affine(a, b, x - (a + b) / 2, d, e, y - (d + e) / 2)
    raise ValueError(f"{path.name} is not six plain numbers in UTF-8, one on each line. Save it so")


def prj_files(path: Path) -> list[Path]:
    return _beside(path, [".prj"])


def possible_side_files(path: Path) -> list[Path]:
    """Those that are read with it if they are there."""
    others = _beside(path, [".hdr", ".ige", ".aux", ".tab", ".rpb", "_rpc.txt", ".imd"])
    appended = [f"{path.name}{suffix}" for suffix in (".aux.xml", ".aux", ".msk", ".hdr")]
    return [*world_files(path), *prj_files(path), *others, *map(path.with_name, appended)]


def _beside(path: Path, endings: list[str]) -> list[Path]:
    return [
        path.with_name(path.stem + spelling)
        for ending in endings
        for spelling in (ending.lower(), ending.upper())
    ]


def sources_of(
    file: rasterio.DatasetReader, seen: frozenset[str] = frozenset()
) -> list[Path | str]:
    """Every file and URL that GDAL reads for it."""
    names = file.files
    return [source for name in names for source in _sources_behind(name, seen.union(names[:1]))]


def _sources_behind(name: str, seen: frozenset[str]) -> list[Path | str]:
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
        return sources_of(file, seen | {name})
