"""Pairing for labels that are on the ground: each shape goes to the scenes that it lies on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats.label_file import Annotation, GroundLayer, LabelFile
from speckdet.data.ignored_regions import cover
from speckdet.data.problems import Problems
from speckdet.data.record import Record
from speckdet.errors import SpeckDetError
from speckdet.imagery.georeference import reproject
from speckdet.imagery.scene import Scene


def place_on_scenes(
    files: Sequence[LabelFile], index: FileIndex, problems: Problems
) -> list[Record]:
    scenes: dict[Path, Scene] = {}
    for image in index.images:
        try:
            with index.scene(image) as scene:
                scenes[image] = scene
        except SpeckDetError as error:
            problems.report("bad-image", image, str(error), split=index.split_of(image) or "train")
    records: dict[Path, Record] = {}
    for file in files:
        split = index.split_of(file.path, by_name=True)
        named = [i for i in index.find_image(file.path.name, split, file.path) if i in scenes]
        covered = [
            scenes[image]
            for image in named or scenes
            if scenes[image].ground
            and (named or split is None or index.split_of(image) in (split, None))
        ]
        placed = _place_file(file, covered)
        for image in (scene.path for scene in covered):
            record = records.setdefault(image, Record(image, file))
            record.entry.annotations += placed[image]
            # A scene in no split's folder goes with the file whose shapes lie on it.
            if split and (named or placed[image]):
                record.label_split = record.label_split or split
                if record.label_split != split:
                    message = (
                        f"it has shapes of both {record.label_split} and {split}. Split by whole "
                        "scenes."
                    )
                    problems.report("two-splits", image, message)
    for image in (image for image in scenes if image not in records):
        fault = scenes[image].georeferencing_fault or "it has no CRS"
        cause = "no vector file goes with it" if scenes[image].ground else fault
        problems.report("unlabelled", image, f"left out: {cause}.", severity="warning")
    return [records[image] for image in scenes if image in records]


def _place_file(file: LabelFile, scenes: Sequence[Scene]) -> dict[Path, list[Annotation]]:
    by_image = defaultdict(list)
    for layer in (layer for layer in file.layers if layer.annotations):
        placed = np.zeros(len(layer.annotations), bool)
        try:
            for image, row, outline in _outlines(layer, scenes):
                by_image[image].append(layer.annotations[row]._replace(outline=outline))
                placed[row] = True
        except ValueError as error:
            file.report(
                "unreadable-labels",
                f"its coordinates don't fit its CRS, {layer.crs[:60]} ({error}). Export it with "
                "the CRS that it was drawn in; GeoJSON without one means longitude and latitude.",
            )
            continue
        if not placed.any():
            file.report(
                "unreadable-labels",
                f"none of its shapes lies on a georeferenced scene. Check that its CRS "
                f"({layer.crs}) is the one it was drawn in, and that the scenes are in the same "
                "folder.",
            )
            continue
        for row in np.flatnonzero(~placed).tolist():
            where = layer.annotations[row].where
            file.report("outside", "left out: it lies on no scene.", where, "repaired")
    return by_image


def _outlines(
    layer: GroundLayer, scenes: Sequence[Scene]
) -> Iterator[tuple[Path, int, Sequence[float]]]:
    """Each object's enclosing box, and each ignored region's boxes, on the scenes it touches."""
    by_crs = defaultdict(list)
    for scene in scenes:
        assert scene.ground is not None
        by_crs[scene.ground.crs].append((scene, scene.ground))
    for crs, group in by_crs.items():
        shapes = shapely.transform(
            layer.geometries, lambda xy, crs=crs: reproject(xy, layer.crs, crs)
        )
        tree = shapely.STRtree(shapes)
        for scene, ground in group:
            footprint = shapely.transform(
                shapely.box(0, 0, scene.width, scene.height), ground.to_map
            )
            rows = np.sort(tree.query(footprint))
            near = shapely.transform(shapes[rows], ground.to_pixels)
            for row, shape, bounds in zip(rows, near, shapely.bounds(near).round(2).tolist()):
                parts = [bounds]
                if layer.annotations[row].ignored:
                    covering = np.round(cover(shape, scene.width, scene.height), 2).tolist()
                    parts = list(dict.fromkeys(map(tuple, covering)))
                for x0, y0, x1, y1 in parts:
                    if min(x1, y1) > 0 and x0 < scene.width and y0 < scene.height:
                        yield scene.path, row, (x0, y0, x1, y1)
