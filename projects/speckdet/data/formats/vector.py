"""Polygons and points on the ground, in GeoJSON, a GeoPackage or a shapefile."""

import warnings
from pathlib import Path
from typing import Any

import shapely
from rasterio.crs import CRS

from speckdet.data.formats.label_file import GroundLayer, Hints, LabelFile
from speckdet.errors import SpeckDetError
from speckdet.files import MAX_DOCUMENT_BYTES, read_document, read_json, refuse_large
from speckdet.imagery.geo.georeference import GRID_FILE_FAULT, names_a_grid_file
from speckdet.words import counted

_STARTS = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}


def recognises(path: Path) -> bool:
    return path.suffix.lower() != ".json" or b'"FeatureCollection"' in read_document(path)


def read(path: Path, hints: Hints) -> LabelFile:
    layers = [_layer(str(name), table) for name, table in _tables(path).items()]
    return LabelFile(path, layers=layers, class_names=hints.class_names)


def _tables(path: Path) -> dict[str, tuple]:
    import pyogrio.raw  # It loads a second copy of GDAL, which other formats needn't wait for.
    from pyogrio.errors import DataLayerError, DataSourceError

    refuse_large(path, MAX_DOCUMENT_BYTES)
    document = _plain_geojson(path) if path.suffix.lower().endswith("json") else None
    address = _address(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # What matters in them is reported below.
            layers = pyogrio.list_layers(address)
            names = [name for name, geometry in layers if geometry is not None]
            tables = {name: pyogrio.raw.read(address, layer=name, force_2d=True) for name in names}
    except (DataSourceError, DataLayerError, ValueError) as error:
        cause = str(error).partition(";")[0]
        raise SpeckDetError(
            f"not a readable vector file ({cause}). Export it again, as UTF-8."
        ) from error
    # GDAL passes over a malformed feature without a word.
    read = sum(len(table[2]) for table in tables.values())
    if document and (lost := len(document.get("features") or []) - read) > 0:
        raise SpeckDetError(f'"type": "Feature" is missing in {counted(lost, "feature")}. Add it.')
    return tables


def _address(path: Path) -> str:
    """GDAL picks a driver by content, and some read text that names other files and URLs."""
    if path.suffix.lower().endswith("json"):
        return f"GeoJSON:{path.absolute()}"
    with path.open("rb") as file:
        if not file.read(16).startswith(_STARTS[path.suffix.lower()]):
            raise SpeckDetError(
                f"it is not the {path.suffix.lower()} file that its name says. Export it again."
            )
    return str(path.absolute())


def _plain_geojson(path: Path) -> dict[str, Any]:
    """GDAL would fetch a CRS that is given as a link, wherever in the file that stands."""

    def refuse_links(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, crs in pairs:
            if key.lower() == "crs" and isinstance(crs, dict):
                kinds = [str(kind).lower() for name, kind in crs.items() if name.lower() == "type"]
                if any(kind.startswith(("link", "url")) for kind in kinds):
                    raise SpeckDetError(
                        "its CRS is a link, which is not followed. Export it with the CRS by name, "
                        "or in longitude and latitude."
                    )
        return dict(pairs)

    document = read_json(path, object_pairs_hook=refuse_links)
    return document if isinstance(document, dict) else {}


def _layer(name: str, table: tuple) -> GroundLayer:
    meta, _, geometry, columns = table
    if meta["crs"] is None:
        raise SpeckDetError("it has no CRS. Export it with one; a shapefile's is in its .prj.")
    crs = CRS.from_user_input(meta["crs"])
    shapes = shapely.from_wkb(geometry, on_invalid="ignore")
    if names_a_grid_file(crs):
        raise SpeckDetError(f"{GRID_FILE_FAULT}.")
    if crs.is_geographic and (abs(shapely.get_coordinates(shapes)) > [540, 90]).any():
        raise SpeckDetError(
            f"its coordinates don't fit its CRS, {meta['crs'][:60]}. Export it with the CRS "
            "that it was drawn in; GeoJSON without one means longitude and latitude."
        )
    fields = {field.lower(): column for field, column in zip(meta["fields"], columns)}
    return GroundLayer(name, crs, shapes, fields)
