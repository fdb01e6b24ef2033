"""Bounding a data set's images by its areas of interest."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.discovery.label_files import is_area_file
from speckdet.data.formats.area_files import areas_in, is_area_name, read_areas, rest_of_name
from speckdet.data.formats.label_file import LabelFile
from speckdet.data.pairing.record import NoLabels, Record
from speckdet.data.problems import Problems, Severity
from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.areas import Area, area_on
from speckdet.imagery.geo.footprints import outline
from speckdet.words import counted

logger = logging.getLogger(__name__)

#: Areas, with the images that they are for, or None if they are for all.
OwnedAreas = list[tuple[set[Path] | None, list[Area]]]


def take_areas(files: Sequence[LabelFile], index: FileIndex) -> OwnedAreas:
    """The set's own: files and layers that are named as such. The layers leave their files."""
    owned = [
        (_images_of(path, index), read_areas(path))
        for path in index.files
        if is_area_file(path, index)
    ]
    for file in (file for file in files if len(file.layers) > 1):
        if layers := [layer for layer in file.layers if is_area_name(layer.name)]:
            owned.append((_images_of(file.path, index), areas_in(layers, file.path)))
            file.layers = [layer for layer in file.layers if not is_area_name(layer.name)]
    return owned


def _images_of(path: Path, index: FileIndex) -> set[Path] | None:
    """The one in its name, else those under its folder, else those of its split."""
    split = index.split_of_labels(path)
    return (
        set(index.find_image(f"{rest_of_name(path.stem)}{path.suffix}", split, path))
        or {
            i
            for i in index.images
            if i.is_relative_to(path.parent) and split in (None, index.split_of(i))
        }
        or {image for image in index.images if split and index.split_of(image) == split}
        or None
    )


def within_areas(
    records: list[Record], owned: OwnedAreas, index: FileIndex, problems: Problems
) -> list[Record]:
    """All that is inside counts as labelled. An image that lies outside is left out."""
    kept = []
    outside = []
    shares = []
    for record in records:
        areas = [
            area
            for images, polygons in owned
            if images is None or record.image in images
            for area in polygons
        ]
        if not areas:
            kept.append(record)
            continue
        try:
            with index.scene(record.image) as scene:
                area = area_on(areas, scene)
        except SpeckDetError as error:
            problems.report("bad-image", record.image, str(error))
            continue
        if area.area < 1:
            outside.append(record)
        else:
            shares.append(area.area / outline(scene).area)
            whole = outline(scene).area - area.area < 1
            reason = None if record.no_labels is NoLabels.BEYOND_SHAPES else record.no_labels
            kept.append(replace(record, area=None if whole else area, no_labels=reason))
    if shares:
        percent = 100 * fmean(shares)
        logger.info(
            "The area of interest covers %.0f %% of %s.", percent, counted(len(shares), "image")
        )
    if outside:
        _report_outside(outside, kept, index, problems)
    return kept


def _report_outside(
    outside: Sequence[Record], kept: Sequence[Record], index: FileIndex, problems: Problems
) -> None:
    remedy = (
        "Add polygons for them to the area, or give them one of their own, in a file named aoi "
        "in their folder."
    )
    labelled = [record for record in outside if record.entry.annotations]
    message = (
        f"{counted(len(outside), 'image')} left out for lying outside the area of interest, such "
        f"as {(labelled or outside)[0].image.name}."
    )
    if labelled:
        message += f" So the labels of {counted(len(labelled), 'image')} are not used. {remedy}"
    severity: Severity = "error" if not kept else "warning" if labelled else "repaired"
    problems.report("outside-area", index.root, message, severity=severity)
    lost = {index.split_of(r.image) for r in labelled} - {index.split_of(r.image) for r in kept}
    for split in sorted(filter(None, lost)) if kept else ():
        message = f"every image of its {split} split lies outside the area of interest. {remedy}"
        problems.report("outside-area", index.root, message, split=split)
