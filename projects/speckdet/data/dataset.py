"""A labelled data set, whatever format it came in."""

from dataclasses import dataclass, field
from pathlib import Path

from speckdet.data.problems import Problem, raise_errors
from speckdet.errors import SpeckDetError
from speckdet.imagery.scene import Scene
from speckdet.structures.labels import Labels


@dataclass(frozen=True)
class Sample:
    scene: Scene
    image_id: int | str
    digest: str  # of the pixels
    labels: Labels  # repaired, to train on
    truth: Labels  # as written, to score against, so that any COCO tool gives the same number

    @property
    def path(self) -> Path:
        return self.scene.path


@dataclass
class Dataset:
    root: Path
    format: str
    classes: list[str]
    splits: dict[str, list[Sample]]
    #: Per split, the id that its own file gives each class, for writing COCO results.
    category_ids: dict[str, list[int | str]]
    problems: list[Problem] = field(default_factory=list)

    def split(self, name: str) -> list[Sample]:
        """The samples of a split. Raises if an error would make a result on it wrong."""
        parts = ["train", "val"] if name == "trainval" and name not in self.splits else [name]
        raise_errors([p for p in self.problems if p.split in (None, *parts)], self.root)
        samples = [sample for part in parts for sample in self.splits.get(part, [])]
        if not samples:
            found = ", ".join(split for split, held in self.splits.items() if held) or "none"
            raise SpeckDetError(f"{self.root} has no labelled {name} split. It has: {found}.")
        return samples
