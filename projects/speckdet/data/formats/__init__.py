"""The label formats. Each is the module of its name, with two functions:

    recognises(path) -> bool             whether a file looks like this format
    read(path, hints) -> LabelFile       what the file holds

A reader sees one file. It finds no image, decides no split and repairs nothing. It raises
SpeckDetError for a file that it can't read, and calls `LabelFile.report` for a single bad entry.
"""

from importlib import import_module
from types import ModuleType
from typing import Literal, NamedTuple


class Format(NamedTuple):
    #: Those of its files. Of the formats that recognise a file, the first in the table has it.
    suffixes: tuple[str, ...]
    #: What one file labels: the image of its own name, the images that it lists, or whichever
    #: scenes its shapes lie on.
    labels: Literal["namesake", "listed", "ground"]
    #: Such files often lie beside the labels that were converted from them. So they are read only
    #: if the set has no others, or on request.
    secondary: bool = False

    @property
    def per_image(self) -> bool:
        return self.labels == "namesake"


#: Add a new format at the top. The last one of a suffix gets the files that none recognises.
LABEL_FORMATS = {
    "vector": Format((".geojson", ".gpkg", ".shp", ".json"), "ground"),
    "labelstudio": Format((".json",), "listed", secondary=True),
    "coco": Format((".json",), "listed"),
    "csv": Format((".csv", ".tsv", ".txt"), "listed", secondary=True),
    "cvat": Format((".xml",), "listed", secondary=True),
    "labelme": Format((".json",), "namesake", secondary=True),
    "voc": Format((".xml",), "namesake"),
    "visdrone": Format((".txt",), "namesake"),
    "dota": Format((".txt",), "namesake"),
    "yolo": Format((".txt",), "namesake"),
}


def reader(format: str) -> ModuleType:
    """Imported when it is needed, so that `--help` can list the formats at once."""
    return import_module(f"{__name__}.{format}")
