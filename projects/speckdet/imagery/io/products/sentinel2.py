"""A Sentinel-2 product's metadata.

Only numbers are taken from it. GDAL's own driver would also open whatever files it names.
"""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from speckdet.errors import SpeckDetError
from speckdet.files import read_bytes
from speckdet.imagery.io.tags import REFLECTANCE, date_and_time
from speckdet.imagery.radiometry.bands import SENTINEL2
from speckdet.imagery.scene import Encoding, Scene

METADATA_NAMES = ("MTD_MSIL2A.xml", "MTD_MSIL1C.xml")
#: In the order of the metadata's `band_id`.
_BANDS = ("B1", "B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B9", "B10", "B11", "B12")
#: From a band file up to the product: R10m, IMG_DATA, the granule, GRANULE.
_DEPTH = 5


class Metadata(NamedTuple):
    encodings: dict[str, Encoding]
    date: str | None
    time: datetime | None

    def describe(self, scene: Scene) -> None:
        scene.sensor = SENTINEL2
        scene.unit = REFLECTANCE
        scene.offset_is_certain = True
        scene.nodata = 0
        scene.date = self.date or scene.date
        scene.time = self.time or scene.time


def parse_metadata(content: bytes, name: Path) -> Metadata:
    try:
        root = ElementTree.fromstring(content)
        steps = root.findtext(".//BOA_QUANTIFICATION_VALUE") or root.findtext(
            ".//QUANTIFICATION_VALUE"
        )
        scale = 1 / float(steps or "")
        offsets = {
            _BANDS[int(element.attrib["band_id"])]: float(element.text or "")
            for tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
            for element in root.iter(tag)
        }
    except (ElementTree.ParseError, LookupError, ValueError, ZeroDivisionError) as error:
        raise SpeckDetError(
            f"{name}: this is not whole Sentinel-2 metadata ({error}). Download the product again."
        ) from error
    encodings = {band: Encoding(scale, offsets.get(band, 0) * scale) for band in _BANDS}
    return Metadata(encodings, *date_and_time(root.findtext(".//PRODUCT_START_TIME") or ""))


def metadata_in(folder: Path) -> Path | None:
    return next((folder / name for name in METADATA_NAMES if (folder / name).is_file()), None)


def possible_metadata(path: Path) -> list[Path]:
    """Nearest first: beside a file, and in the product that it lies in."""
    path = path.absolute()
    return [
        folder / name
        for folder in path.parents[:_DEPTH]
        if folder == path.parent or "GRANULE" in path.relative_to(folder).parts
        for name in METADATA_NAMES
    ]


def metadata_above(path: Path) -> Metadata | None:
    file = next((file for file in possible_metadata(path) if file.is_file()), None)
    return parse_metadata(read_bytes(file), file) if file else None
