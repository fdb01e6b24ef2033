"""The masks and quality layers that come with a scene, which are no scenes of their own.

Names only say which files to compare. Their ground and their pixels decide.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.imagery.io.raster import RasterScene
from speckdet.imagery.io.stack import same_ground
from speckdet.imagery.scene import Scene
from speckdet.words import counted

logger = logging.getLogger(__name__)

#: A band with no more values than this holds flags or classes.
_MOST_FLAGS = 16
#: The words that tell the files of one delivery apart, as in NAME_AnalyticMS_SR and NAME_udm2.
_LAST_WORDS = re.compile(r"(?:[-_. ][a-z][a-z0-9]*)+$", re.I)


def readable_scenes(paths: Sequence[Path]) -> list[Scene]:
    """A damaged file is left out here, and reported when its turn comes."""
    scenes: list[Scene] = []
    for path in paths:
        with suppress(SpeckDetError), RasterScene(path) as scene:
            scenes.append(scene)
    return scenes


def layers_of_product(band_file: Path, name: str, others: Sequence[Path]) -> list[Path]:
    """Of the files that bear its name: single bands on its ground, and previews off the map."""
    starts = tuple(name + gap for gap in "-_. ") if name else ""
    named = [path for path in others if path.name.startswith(starts)]
    products = readable_scenes([band_file]) if named else []
    if not (products and products[0].ground):
        return []
    return [
        scene.path
        for scene in readable_scenes(named)
        if (scene.count == 1 and same_ground(scene, products[0])) or (name and not scene.ground)
    ]


def masks_among(paths: Sequence[Path]) -> list[Path]:
    """Maps of flags, on the ground of an image of a like name and other bands."""
    deliveries = defaultdict(list)
    for path in paths:
        if path.suffix.lower() in (".tif", ".tiff", ".jp2", ".img"):
            deliveries[path.parent, _LAST_WORDS.sub("", path.stem)].append(path)
    masks = []
    for files in deliveries.values():
        maps = [scene for scene in readable_scenes(files) if scene.ground] if len(files) > 1 else []
        if len({(scene.count, scene.dtype) for scene in maps}) < 2:
            continue
        flags = set(filter(_holds_flags, maps))
        images = [scene for scene in maps if scene not in flags]
        if not images:
            continue
        corners = np.array([_corners(image) for image in images])
        # An image that is all cloud has few values too, but it has the bands of its fellows.
        layouts = {(image.count, image.dtype) for image in images}
        for mask in (scene for scene in flags if (scene.count, scene.dtype) not in layouts):
            nearest = images[abs(corners - _corners(mask)).sum(axis=1).argmin()]
            if same_ground(mask, nearest):
                masks.append(mask.path)
    return masks


def log_passed_over(paths: Sequence[Path]) -> None:
    if paths:
        logger.info(
            "The layers that come with a scene are passed over: %s, such as %s.",
            counted(len(paths), "file"),
            ", ".join(path.name for path in paths[:3]),
        )


def _corners(scene: Scene) -> np.ndarray:
    """Its first and its last, on the map."""
    assert scene.ground
    return scene.ground.to_map(np.array([(0, 0), (scene.width, scene.height)], float)).ravel()


def _holds_flags(scene: Scene) -> bool:
    if scene.band(scene.bands[0]).name in ("red", "green", "blue"):  # The sample may miss its data.
        return False
    with suppress(SpeckDetError), scene:
        windows = scene.spread_windows(4, 64)
        values = [scene.read_stored(window, scene.bands[:1]).pixels.ravel() for window in windows]
        return len(np.unique(np.concatenate(values))) <= _MOST_FLAGS
    return False
