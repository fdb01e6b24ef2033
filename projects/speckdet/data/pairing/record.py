"""An image with its labels, on the way from the label files to a data set."""

from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

import shapely

from speckdet.data.formats.label_file import ImageEntry, LabelFile


class NoLabels(Enum):
    """Why an image has no labels. Pairing finds that out, and `unlabelled.py` acts on it."""

    NO_FILE = "it has no label file"
    BEYOND_SHAPES = "its vector file has no shapes near it"
    NO_VECTOR_FILE = "no vector file goes with it"
    NOT_IN_TABLE = "it is in no label file"
    NOT_IN_COCO = "no COCO file lists it"
    NOT_ANNOTATED = "nobody has annotated it"


@dataclass
class Record:
    image: Path
    file: LabelFile | None = None  # None: no file labels it
    entry: ImageEntry = field(default_factory=ImageEntry)
    #: The split that the label file's name or folder gives, if any.
    label_split: str | None = None
    #: In its pixels, the part that is labelled; None for all of it.
    area: shapely.Geometry | None = None
    no_labels: NoLabels | None = None

    @property
    def is_on_ground(self) -> bool:
        """Whether its labels were drawn on a map, and not on its pixels."""
        return bool(self.file and self.file.layers)

    @property
    def source(self) -> Path:
        """The file to name in a message about its labels."""
        return self.file.path if self.file else self.image


#: The records of each split.
Splits = dict[str, list[Record]]
