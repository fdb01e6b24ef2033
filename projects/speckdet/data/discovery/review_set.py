"""A review folder as a data set. Only its finished windows are labelled ground."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from speckdet.data.discovery import review_record as stored
from speckdet.data.discovery.review_record import Entry, Header
from speckdet.data.formats.label_file import Annotation, ImageEntry, LabelFile
from speckdet.data.pairing.record import Record
from speckdet.errors import SpeckDetError
from speckdet.files import MAX_DOCUMENT_BYTES, read_bytes
from speckdet.imagery.geo.areas import Area, area_on
from speckdet.imagery.geo.footprints import polygons_of
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.scene import Scene
from speckdet.structures.shapes import Shapes


class ReviewSet:
    """
    Attributes:
        file: The labels of all scenes.
        records: One for each scene that has a finished window, with those as its area.
    """

    def __init__(self, folder: Path, areas: Sequence[Area] = ()):
        """With `areas`, only what lies inside them is kept."""
        self.root = folder
        self.header = stored.read_header(folder)
        self.file = LabelFile(folder / stored.JOURNAL, class_names=self.header.classes)
        self.records: list[Record] = []
        self._scenes: dict[Path, Scene] = {}
        windows = _finished_windows(folder)
        grounds = stored.read_ground(folder)
        for number, entries in sorted(windows.items()):
            scene = _open(folder, self.header, number)
            if not stored.is_unchanged(scene, grounds[number]):
                raise SpeckDetError(
                    f"{scene.name} has changed since it was reviewed, so the labels in {folder} "
                    "are not its own. Put back the scene that was reviewed."
                )
            labels = ImageEntry([each for entry in entries for each in _annotations(entry)])
            area = shapely.union_all([entry.labelled_area for entry in entries])
            if areas:
                area = polygons_of(area.intersection(area_on(areas, scene)))
            if not area.area:
                continue
            is_whole = scene.width * scene.height - area.area < 1
            self.file.images.append(labels)
            self.records.append(
                Record(scene.path, self.file, labels, area=None if is_whole else area)
            )
            self._scenes[scene.path] = scene

    def scene(self, image: Path) -> Scene:
        return self._scenes[image]


def _finished_windows(folder: Path) -> dict[int, list[Entry]]:
    """By scene."""
    events, _ = stored.decode_events(
        read_bytes(folder / stored.JOURNAL, MAX_DOCUMENT_BYTES), folder
    )
    latest = {event.window: event for event in events if isinstance(event, Entry)}
    windows = defaultdict(list)
    for _, entry in sorted(latest.items()):
        if entry.state == "done":
            windows[entry.scene].append(entry)
    if not windows:
        raise SpeckDetError(
            f"{folder} is a review with no finished window, so it has no labels. Correct some "
            "with `speckdet review`."
        )
    return windows


def _open(folder: Path, header: Header, number: int) -> Scene:
    record = header.scenes[number]
    with open_scene(stored.source_of(record, folder)) as scene:
        return (scene.picture() if record.is_picture else None) or scene


def _annotations(entry: Entry) -> list[Annotation]:
    shapes = Shapes(entry.geometry)
    is_oriented = shapes.kind == "oriented"
    outlines = np.reshape(shapes.corners, (-1, 8)) if is_oriented else shapes.geometry
    return [
        Annotation(outline, name, False, f"window {entry.window}", oriented=is_oriented)
        for outline, name in zip(outlines.tolist(), entry.names)
    ]
