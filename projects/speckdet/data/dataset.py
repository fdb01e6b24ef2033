"""A labelled data set, whatever format it came in."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from speckdet.data.problems import Problems, in_brief, raise_errors
from speckdet.data.splits.near_copies import thumbnail
from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.footprints import outline
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Scene
from speckdet.imagery.view import InputSpec, View, views_of
from speckdet.structures.kinds import MATCH_DISTANCE, Kind
from speckdet.structures.labels import Labels


@dataclass(frozen=True)
class Sample:
    scene: Scene
    image_id: int | str
    digest: str  # of the pixels
    labels: Labels  # repaired, to train on
    truth: Labels  # as written, to score against, so that any COCO tool gives the same number
    #: Its grey values in a few pixels, to find near copies by.
    thumbnail: np.ndarray = field(
        default_factory=lambda: thumbnail([np.zeros((1, 1), np.float32)]), compare=False
    )
    #: In its pixels, the part that counts; None for all of it.
    area: shapely.Geometry | None = None
    #: In its pixels: how near a detection has to be, if its labels are points.
    match_distance: float = MATCH_DISTANCE

    def within(self, area: shapely.Geometry) -> "Sample":
        """Only a part of it, with the objects that are centred there."""
        area = area if self.area is None else area.intersection(self.area).buffer(0)
        shapely.prepare(area)

        def inside(labels: Labels) -> Labels:
            return labels[labels.ignored | shapely.intersects_xy(area, *labels.centres.T)]

        return replace(self, labels=inside(self.labels), truth=inside(self.truth), area=area)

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
    problems: Problems = field(default_factory=Problems)
    #: Whether it was opened by the name of a public benchmark.
    is_benchmark: bool = False
    shape: Kind = "box"

    @cached_property
    def image_root(self) -> Path:
        """The folder that its images are named from. A review's lie outside its own."""
        folders = {sample.path.parent for samples in self.splits.values() for sample in samples}
        if all(folder.is_relative_to(self.root) for folder in folders):
            return self.root
        return Path(os.path.commonpath(list(folders)))

    def split(self, name: str) -> list[Sample]:
        """The samples of a split. Raises if an error would make a result on it wrong."""
        names = ["train", "val"] if name == "trainval" and name not in self.splits else [name]
        raise_errors([p for p in self.problems if p.split in (None, *names)], self.root)
        samples = [sample for split in names for sample in self.splits.get(split, [])]
        if not samples:
            found = ", ".join(split for split in self.splits if self.splits[split]) or "none"
            message = f"{self.root} has no labelled {name} split. It has: {found}."
            raise SpeckDetError("\n".join([message, *self.choices()]))
        return samples

    def is_as_published(self, asked: bool) -> bool:
        """Whether its splits are taken as they are. A benchmark's are, even unasked."""
        return asked or self.is_benchmark

    def choices(self) -> list[str]:
        """Where its splits or classes could have been read otherwise, each with the way to that."""
        kinds = ("no-split", "split-lists", "class-field")
        return in_brief(problem for problem in self.problems if problem.kind in kinds)


def area_of(sample: Sample) -> shapely.Geometry:
    """In its pixels, the part that counts."""
    return outline(sample.scene) if sample.area is None else sample.area


def sample_views(
    samples: Sequence[Sample], input_spec: InputSpec, options: ReadOptions
) -> list[View]:
    """The samples as a model sees them."""
    views = views_of([sample.scene for sample in samples], input_spec, options)
    return [replace(view, area=sample.area) for view, sample in zip(views, samples)]
