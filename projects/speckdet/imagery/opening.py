"""The one place where a scene is opened."""

from pathlib import Path

import numpy as np

from speckdet.imagery.raster import RasterScene
from speckdet.imagery.scene import ArrayScene, Scene

Image = str | Path | np.ndarray


def open_scene(image: Image) -> Scene:
    """A path, or an array of (height, width, bands) with red first."""
    if isinstance(image, str | Path):
        return RasterScene(Path(image))
    return ArrayScene(np.asarray(image))
