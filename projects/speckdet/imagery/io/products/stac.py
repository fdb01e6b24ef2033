"""A STAC item. It names other files and URLs, so it is read only when the user names it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from speckdet.errors import SpeckDetError
from speckdet.files import read_json
from speckdet.imagery.io.drivers import IMAGE_SUFFIXES
from speckdet.imagery.io.raster import RasterScene
from speckdet.imagery.io.remote import fetch_json
from speckdet.imagery.io.stack import Layer, StackScene
from speckdet.imagery.io.tags import REFLECTANCE, date_and_time, unit_name
from speckdet.imagery.io.urls import file_name, is_url, public_name
from speckdet.imagery.radiometry.bands import band_name, colour_rank, names_by_wavelength, sensor_in
from speckdet.imagery.scene import Band, Encoding, Scene

Fields = dict[str, Any]
_PICTURE_ROLES = {"visual", "thumbnail", "overview"}
#: STAC 1.0 has the first two, and 1.1 the last.
_BAND_LISTS = ("eo:bands", "raster:bands", "bands")


class _AssetBand(NamedTuple):
    layer: Layer
    #: Only its place among the item's bands names it. A mask gets a name in that way too.
    named_by_place: bool
    roles: set[str]
    metres: float
    is_tiff: bool
    unit: str | None
    nodata: float | None


def open_item(source: Path | str) -> Scene:
    """Its data, with its "visual" asset as the scene's picture."""
    item = fetch_json(source) if isinstance(source, str) else read_json(source)
    try:
        properties = dict(item.get("properties") or {})
        bands = [
            band
            for key, asset in item["assets"].items()
            if _is_tiff(asset) or file_name(asset["href"]).suffix.lower() in IMAGE_SUFFIXES
            for band in _asset_bands(key, asset, properties, source)
        ]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise SpeckDetError(
            f"{_name(source)} is neither an image nor a STAC item with assets. Pass one item, or "
            "an image."
        ) from error
    data = [band for band in bands if not band.roles & _PICTURE_ROLES]
    visual = [band for band in bands if "visual" in band.roles]
    # Masks and other by-products name no bands and are no "data".
    if visual and not any(band.layer.band.name or band.roles <= {"data"} for band in data):
        data = []
    scene = _stack(source, properties, data or visual or bands)
    if data and visual:
        scene.open_picture = partial(_stack, source, properties, visual)
    return scene


def _stack(source: Path | str, properties: Fields, bands: Sequence[_AssetBand]) -> StackScene:
    """Of a band that several assets hold, the finest counts."""
    bands = sorted(bands, key=_rank)
    named: dict[str, _AssetBand] = {}
    for band in bands:
        if band.layer.band.name:
            named.setdefault(band.layer.band.name, band)
    bands = list(named.values()) or [band for band in bands if "data" in band.roles] or bands
    layers = [band.layer for band in bands]
    if not named:
        if len({layer.source for layer in layers}) != 1:
            raise SpeckDetError(
                f"{_name(source)} names no bands in its assets. Pass the image's own file."
            )
        layers = _layers_of_file(layers)
    scene = StackScene(
        file_name(source) if isinstance(source, str) else source, _name(source), layers
    )
    scene.metadata_sources = [source]
    date, time = date_and_time(str(properties.get("datetime") or properties.get("start_datetime")))
    if date:
        scene.date = date
        scene.time = time
    platform = f"{properties.get('platform')} {properties.get('constellation')}"
    scene.sensor = sensor_in(platform) or scene.sensor
    scene.unit = bands[0].unit or scene.unit
    if bands[0].nodata is not None:
        scene.nodata = bands[0].nodata
    return scene


def _rank(band: _AssetBand) -> tuple[bool, float, int, bool, bool]:
    """TIFF goes first: a catalogue's JPEG 2000 twins often lie where reading has to be paid for."""
    colour = colour_rank(band.layer.band.name)
    return band.named_by_place, band.metres, colour, "data" not in band.roles, not band.is_tiff


def _layers_of_file(listed: Sequence[Layer]) -> list[Layer]:
    """The file's bands under its own names, with the encodings that the item states."""
    source = listed[0].source
    encodings = {layer.number: layer.band.encoding for layer in listed}
    for_all = encodings[1] if len(listed) == 1 else None
    with RasterScene(source) as file:
        return [
            Layer(source, Band(file.band(number).name, encodings.get(number, for_all)), number)
            for number in file.bands
        ]


def _asset_bands(key: str, asset: Fields, properties: Fields, item: Path | str) -> list[_AssetBand]:
    href = urljoin(item, asset["href"]) if isinstance(item, str) else asset["href"]
    source = href if is_url(href) else Path(item).parent / unquote(href.removeprefix("file://"))
    roles = set(asset.get("roles") or {key} & _PICTURE_ROLES)
    # What an item says of its bands' values is not true of a picture made from them.
    described = _band_fields(key, asset, {} if roles & _PICTURE_ROLES else properties)
    by_wavelength = names_by_wavelength([fields.get("center_wavelength") for fields in described])
    # Earth Search takes the offset off the values in its TIFFs, and still lists it.
    offset_applied = _is_tiff(asset) and any(
        name.endswith("boa_offset_applied") and value is True for name, value in properties.items()
    )
    bands = []
    for index, fields in enumerate(described):
        name = next(iter(_band_names(fields)), by_wavelength[index])
        offset = 0.0 if offset_applied else _number(fields, "offset", 0, item)
        encoding = Encoding(_number(fields, "scale", 1, item), offset)
        band = Band(name, None if encoding == Encoding() else encoding)
        metres = float(fields.get("spatial_resolution") or fields.get("gsd") or math.inf)
        unit = unit_name(str(fields.get("unit", "")))
        nodata = float(fields["nodata"]) if "nodata" in fields else math.nan
        bands.append(
            _AssetBand(
                Layer(source, band, index + 1),
                fields["named_by_place"],
                roles,
                metres,
                _is_tiff(asset),
                unit or (REFLECTANCE if REFLECTANCE in roles else None),
                nodata if math.isfinite(nodata) else None,
            )
        )
    return bands


def _number(fields: Fields, name: str, default: float, item: Path | str) -> float:
    with suppress(TypeError, ValueError):
        if math.isfinite(number := float(fields.get(name, default))):
            return number
    raise SpeckDetError(f"{_name(item)}: a band's {name} is {fields[name]!r}. Make it a number.")


def _band_fields(key: str, asset: Fields, properties: Fields) -> list[Fields]:
    """For each of the asset's bands. The item's properties are the asset's defaults, and the
    asset's fields are its bands' defaults.
    """
    item_bands = _listed_bands(properties)
    bands = [_plain(asset) | band for band in _listed_bands(asset) or [{}]]
    if len(bands) == 1:
        bands[0]["asset_key"] = key
    if item_bands and not (_listed_bands(asset) or _band_names(bands[0])):
        bands = [dict(bands[0]) for _ in item_bands]
    described = []
    for index, band in enumerate(bands):
        if names := set(_band_names(band)):
            default = next((other for other in item_bands if names & set(_band_names(other))), {})
        else:
            default = item_bands[index] if len(item_bands) == len(bands) else {}
        band["named_by_place"] = not names and bool(_band_names(default))
        # An item's own name, such as "Red Sea", is no band's.
        described.append(_plain(properties | {"name": None}) | default | band)
    return described


def _listed_bands(owner: Fields) -> list[Fields]:
    lists = [owner.get(name) or [] for name in _BAND_LISTS]
    return [
        _plain(eo) | _plain(raster) | _plain(band)
        for eo, raster, band in zip_longest(*lists, fillvalue={})
    ]


def _plain(fields: Fields) -> Fields:
    """Without the prefixes that STAC 1.1 gives a band's fields, and without nulls."""
    return {
        name.removeprefix("eo:").removeprefix("raster:"): value
        for name, value in fields.items()
        if value is not None
    }


def _band_names(fields: Fields) -> list[str]:
    """The best first."""
    texts = (fields.get(name) for name in ("common_name", "name", "asset_key"))
    names = [name for name in map(band_name, texts) if name]
    # Sentinel-2's three red edge bands share one common name.
    return names[::-1] if names[:1] == ["rededge"] else names


def _is_tiff(asset: Fields) -> bool:
    return "tif" in f"{file_name(asset['href']).suffix} {asset.get('type')}".lower()


def _name(source: Path | str) -> str:
    return public_name(source) if isinstance(source, str) else str(source)
