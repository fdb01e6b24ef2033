"""What a raster's own tags state of its bands, its values and its sensor."""

from contextlib import suppress
from datetime import UTC, datetime

import rasterio

from speckdet.imagery.geo.dates import day_in
from speckdet.imagery.radiometry.bands import SENTINEL2, band_name, names_by_wavelength, sensor_in
from speckdet.imagery.scene import Band, Encoding

REFLECTANCE = "reflectance"
_NO_UNIT = ("", "1", "none", "dn", "unknown", "unitless", "dimensionless")


def stated_bands(file: rasterio.DatasetReader) -> list[Band]:
    """Descriptions come first: GDAL tags any three 8-bit bands as red, green and blue."""
    tags = [
        {key.lower(): value for key, value in (file.tags(i) | file.tags(i, "IMAGERY")).items()}
        for i in file.indexes
    ]
    described = [
        band_name(text or band_tags.get("bandname") or band_tags.get("long_name"))
        for text, band_tags in zip(file.descriptions, tags)
    ]
    if file.count <= 4 and described == [f"B{number}" for number in file.indexes]:
        described = []  # These only count the bands.
    by_wavelength = names_by_wavelength([_wavelength(band_tags) for band_tags in tags])
    colours = [band_name(meaning.name) for meaning in file.colorinterp]
    if any(described):
        # Colour tags fill the gaps only if they contradict no description.
        agree = all(a == b for a, b in zip(described, colours) if a and b)
        rest = by_wavelength if any(by_wavelength) or not agree else colours
        names = [
            name or (None if other in described else other) for name, other in zip(described, rest)
        ]
    else:
        names = by_wavelength if any(by_wavelength) else colours
    encodings = map(Encoding, file.scales, file.offsets)
    return [
        Band(name, encoding if encoding != Encoding() and encoding.scale else None)
        for name, encoding in zip(names, encodings)
    ]


def stated_unit(file: rasterio.DatasetReader) -> str | None:
    return unit_name(file.units[0] or "")


def unit_name(text: str) -> str | None:
    text = text.strip().lower()
    return None if text in _NO_UNIT else REFLECTANCE if REFLECTANCE in text else text


def stated_sensor(file: rasterio.DatasetReader, name: str) -> str | None:
    tags = file.tags() | file.tags(ns="IMAGERY")
    words = ("spacecraft", "satellite", "platform", "mission", "sensor", "product")
    texts = [value for key, value in tags.items() if any(word in key.lower() for word in words)]
    only_sentinel2 = {"B08", "B8A"}.intersection(file.descriptions)
    return sensor_in(" ".join(texts)) or sensor_in(name) or (SENTINEL2 if only_sentinel2 else None)


def stated_moment(file: rasterio.DatasetReader) -> tuple[str | None, datetime | None]:
    """TIFF's own DateTime is when the file was written, so it doesn't count."""
    tags = file.tags() | file.tags(ns="IMAGERY")
    words = ("acquisition", "acquired", "sensing", "product_start")
    texts = (value for key, value in tags.items() if any(word in key.lower() for word in words))
    _, photographed = date_and_time(tags.get("EXIF_DateTimeOriginal", "").replace(":", "-", 2))
    return next((moment for moment in map(date_and_time, texts) if moment[0]), (None, photographed))


def date_and_time(text: str) -> tuple[str | None, datetime | None]:
    """The day, and the moment if ISO 8601 text has a time of day. With no zone, that is UTC."""
    try:
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        return day_in(text), None
    time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    has_time = len(text.strip()) > len("2023-06-10")
    return time.date().isoformat(), time if has_time else None


def _wavelength(tags: dict[str, str]) -> float | None:
    for key in ("central_wavelength_um", "wavelength", "center_wavelength"):
        with suppress(KeyError, IndexError, ValueError):
            return float(tags[key].split()[0])
    return None
