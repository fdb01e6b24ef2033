"""The output formats, each in the module of its name.

One for a single input has a function `write(path, result)`. One that is made of all inputs together
has `writers(survey)`, which gives a function to write each of its files, by name, and the name
of its usual `FILE`.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Format(NamedTuple):
    suffix: str
    needs_map: bool = False


INPUT_FORMATS = {
    "geojson": Format(".geojson", needs_map=True),
    "json": Format(".json"),
    "gpkg": Format(".gpkg", needs_map=True),
    "csv": Format(".csv"),
    "coco": Format(".coco.json"),
}
SUMMARY_FORMATS = {"html": Format(".html"), "density": Format(".tif", needs_map=True)}
OUTPUT_FORMATS = INPUT_FORMATS | SUMMARY_FORMATS


def writer(format: str) -> ModuleType:
    """Imported when it is needed, so that `--help` can list the formats at once."""
    return import_module(f"{__name__}.{format}")
