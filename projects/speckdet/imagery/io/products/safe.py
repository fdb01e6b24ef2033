"""A Sentinel-2 product, as a .SAFE folder or its zip file."""

import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePath, PurePosixPath

from speckdet.errors import SpeckDetError
from speckdet.files import MAX_TEXT_BYTES, read_bytes
from speckdet.imagery.io.drivers import IMAGE_SUFFIXES
from speckdet.imagery.io.products.band_files import finest_of_each, name_parts, open_band_files
from speckdet.imagery.io.products.sentinel2 import METADATA_NAMES, metadata_in, parse_metadata
from speckdet.imagery.scene import Scene


def is_product(path: Path) -> bool:
    if path.suffix.lower() != ".zip":
        return path.suffix.upper() == ".SAFE" or bool(
            metadata_in(path) and (path / "GRANULE").is_dir()
        )
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith(METADATA_NAMES) for name in archive.namelist())
    except (zipfile.BadZipFile, OSError):
        return "_MSIL" in path.name  # Then opening it says what is wrong.


def open_product(path: Path) -> Scene:
    if path.is_dir():
        if not ("MSIL" in path.name or metadata_in(path) or (path / "GRANULE").is_dir()):
            raise SpeckDetError(
                f"{path} is no Sentinel-2 product, and no other kind is read whole. Of "
                "Sentinel-1, pass an image in its `measurement` folder to a model trained on radar."
            )
        if not (file := metadata_in(path)):
            raise SpeckDetError(
                f"{path} lacks its {' or '.join(METADATA_NAMES)}, which says what its values mean. "
                "Download the product again."
            )
        files = _band_files(path, sorted(path.glob("GRANULE/*/IMG_DATA/**/[!.]*")))
        return open_band_files(path, files, parse_metadata(read_bytes(file), file))
    try:
        with zipfile.ZipFile(path) as archive:
            members = [PurePosixPath(name) for name in sorted(archive.namelist())]
            found = [member for member in members if member.name in METADATA_NAMES]
            if len(found) != 1:
                raise SpeckDetError(f"{path} holds {len(found)} Sentinel-2 products. Unpack it.")
            with archive.open(str(found[0])) as file_in_zip:
                metadata = parse_metadata(file_in_zip.read(MAX_TEXT_BYTES), path / found[0])
    except (zipfile.BadZipFile, OSError) as error:
        raise SpeckDetError(f"{path}: {error}. Check the path, or download it again.") from error
    inside = (
        m for m in members if "IMG_DATA" in m.parts and not any(p[0] in "./" for p in m.parts)
    )
    return open_band_files(path, _band_files(path, inside), metadata, archive=path)


def _band_files(product: Path, paths: Iterable[PurePath]) -> list[PurePath]:
    images = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    if len({parts[0] for parts in map(name_parts, images) if parts}) > 1:
        raise SpeckDetError(f"{product} holds several tiles. Pass the folders in its GRANULE.")
    if not (files := finest_of_each(images)):
        raise SpeckDetError(f"{product} has no band files in its IMG_DATA. Download it again.")
    return files
