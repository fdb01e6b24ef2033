"""The output formats. Each is the module of its name, with a function `write(path, result)`."""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Format(NamedTuple):
    suffix: str
    needs_map: bool = False


OUTPUT_FORMATS = {
    "geojson": Format(".geojson", needs_map=True),
    "json": Format(".json"),
    "gpkg": Format(".gpkg", needs_map=True),
    "csv": Format(".csv"),
    "coco": Format(".coco.json"),
}


def writer(format: str) -> ModuleType:
    """Imported when it is needed, so that `--help` can list the formats at once."""
    return import_module(f"{__name__}.{format}")
