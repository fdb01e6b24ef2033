"""A STAC item. It names other files and URLs, so it is read only when the user names it."""

import json
import math
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin

from speckdet.errors import SpeckDetError
from speckdet.files import MAX_TEXT_BYTES, read_json
from speckdet.imagery.geo.dates import day_in
from speckdet.imagery.io.drivers import IMAGE_SUFFIXES
from speckdet.imagery.io.raster import RasterScene
from speckdet.imagery.io.stack import Layer, StackScene
from speckdet.imagery.io.tags import REFLECTANCE, unit_name
from speckdet.imagery.io.urls import file_name, is_url, public_name
from speckdet.imagery.radiometry.bands import band_name, colour_rank, names_by_wavelength, sensor_in
from speckdet.imagery.scene import Band, Encoding, Scene

_PICTURES = {"visual", "thumbnail", "overview"}


def open_item(source: Path | str) -> Scene:
    name = public_name(source) if isinstance(source, str) else str(source)
    item = _fetch(source) if isinstance(source, str) else read_json(source)
    try:
        assets = [(key, a) for key, a in item["assets"].items() if _is_raster(a)]
        entries = [entry for key, asset in assets for entry in _bands(key, asset, source)]
        properties = item.get("properties") or {}
        about = " ".join(str(properties.get(key)) for key in ("platform", "constellation"))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise SpeckDetError(
            f"{name} is neither an image nor a STAC item with assets. Pass one item, or an image."
        ) from error
    # Pictures stand in only where there is nothing else. Of each band, the finest asset counts.
    entries = [e for e in entries if not _PICTURES & set(e.get("roles") or ())] or entries
    entries.sort(key=_rank)
    chosen: dict[str, dict[str, Any]] = {}
    for entry in (entry for entry in entries if entry["layer"].band.name):
        chosen.setdefault(entry["layer"].band.name, entry)
    if not chosen:
        if len({entry["layer"].source for entry in entries}) != 1:
            raise SpeckDetError(f"{name} names no bands in its assets. Pass the image's own file.")
        return RasterScene(entries[0]["layer"].source)
    path = file_name(source) if isinstance(source, str) else source
    first = next(iter(chosen.values()))
    scene = StackScene(path, name, [entry["layer"] for entry in chosen.values()])
    scene.date = (
        day_in(str(properties.get("datetime") or properties.get("start_datetime"))) or scene.date
    )
    scene.sensor = sensor_in(about) or scene.sensor
    stated = REFLECTANCE if REFLECTANCE in (first.get("roles") or ()) else None
    scene.unit = unit_name(str(first.get("unit") or "")) or stated or scene.unit
    if isinstance(first.get("nodata"), int | float):
        scene.nodata = first["nodata"]
    return scene


def _is_raster(asset: dict[str, Any]) -> bool:
    return file_name(asset["href"]).suffix.lower() in IMAGE_SUFFIXES or "tiff" in asset.get(
        "type", ""
    )


def _bands(key: str, asset: dict[str, Any], item: Path | str) -> list[dict[str, Any]]:
    """Each band's fields, from STAC 1.0's two lists or 1.1's one, and its "layer"."""
    href = asset["href"]
    if isinstance(item, str):
        href = urljoin(item, href)
    source = href if is_url(href) else Path(item).parent / unquote(href.removeprefix("file://"))
    lists = [asset.get(name) or [] for name in ("eo:bands", "raster:bands", "bands")]
    entries = []
    for index in range(max(1, *map(len, lists))):
        parts = [asset, *(bands[index] for bands in lists if index < len(bands))]
        entries.append({k.rpartition(":")[2]: v for part in parts for k, v in part.items()})
    by_wavelength = names_by_wavelength([entry.get("center_wavelength") for entry in entries])
    for number, (entry, measured) in enumerate(zip(entries, by_wavelength), start=1):
        own = [entry.get("common_name"), entry.get("name"), key if len(entries) == 1 else None]
        names = [name for name in map(band_name, own) if name]
        if names[:1] == ["rededge"]:  # Sentinel-2's three share this common name.
            names.reverse()
        encoding = Encoding(float(entry.get("scale", 1)), float(entry.get("offset", 0)))
        band = Band(names[0] if names else measured, None if encoding == Encoding() else encoding)
        entry["layer"] = Layer(source, band, number)
        entry["metres"] = float(entry.get("spatial_resolution") or entry.get("gsd") or math.inf)
    return entries


def _rank(entry: dict[str, Any]) -> tuple[float, int]:
    return entry["metres"], colour_rank(entry["layer"].band.name)


def _fetch(url: str) -> Any:
    from http.client import HTTPException  # These take a while to import.
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=60) as reply:
            return json.loads(reply.read(MAX_TEXT_BYTES))
    except (OSError, HTTPException, ValueError) as error:
        raise SpeckDetError(
            f"{public_name(url)} could not be read as a STAC item ({error}). Check the address."
        ) from None
