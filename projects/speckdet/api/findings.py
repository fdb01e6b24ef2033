"""What a `Detector` returns."""

from typing import Any, Self

import numpy as np
from PIL import Image

from speckdet.imagery.scene import Place
from speckdet.imagery.view import View
from speckdet.prediction.result import SceneDetections, counts_of
from speckdet.prediction.rings import geometry, pixel_rings
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import KIND_NAMES, Kind
from speckdet.visualization.drawing import Overview, class_layers, encode, overview_of


class Findings(Detections):
    """The objects in one image, best first. Its arrays have one row for each.

        found = detector("scene.tif")
        sure = found[found.scores > 0.8]  # any NumPy index gives Findings again
        sure.draw().save("sure.png")
        geopandas.GeoDataFrame.from_features(sure, crs=sure.crs)

    Attributes:
        kind: "box", "oriented" or "point".
        boxes: (N, 4) x0, y0, x1, y1 in pixels. The first pixel spans 0 to 1.
        centres: (N, 2) x and y, which for points is all there is.
        rotated: Only of oriented boxes: (N, 5) x, y, length, width, and the angle in degrees,
            counter-clockwise from the x axis.
        scores: (N,) from 0 to 1.
        classes: (N,) indices into `class_names`, which lists all that the model knows.
    """

    __slots__ = ("_image", "_place", "class_names")
    #: The view to read the image from again, or else a picture of it as a JPEG.
    _image: View | bytes
    _place: Place
    class_names: list[str]

    @classmethod
    def of(
        cls, found: Detections, view: View, class_names: list[str], seen: Overview | None
    ) -> Self:
        """With what was `seen` of the image, it holds on to neither its pixels nor its file."""
        findings = object.__new__(cls)
        vars(findings).update(vars(found))
        findings.kind = found.kind
        findings.class_names = class_names
        findings._place = Place(view.scene)
        findings._image = view if seen is None else seen.packed()
        return findings

    def _like(self, columns: dict[str, np.ndarray], kind: Kind | None = None) -> Self:
        other = super()._like(columns, kind)
        other._image = self._image
        other._place = self._place
        other.class_names = self.class_names
        return other

    @property
    def names(self) -> list[str]:
        """Each object's class name."""
        return [self.class_names[number] for number in self.classes.tolist()]

    @property
    def counts(self) -> dict[str, int]:
        """How many there are of each class."""
        return counts_of(self, self.class_names)

    @property
    def crs(self) -> str | None:
        """That of `__geo_interface__`. It is None for an image that is no map."""
        return "EPSG:4326" if self._place.ground else None

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        """As `speckdet predict` writes GeoJSON. For an image that is no map, it is in pixels."""
        rows = SceneDetections(self._place, self.rounded()).rows(self.class_names)
        features = []
        for (properties, ring), in_pixels in zip(rows, pixel_rings(self).tolist()):
            shape = geometry(ring) if ring else geometry(in_pixels, on_map=False)
            features.append({"type": "Feature", "geometry": shape, "properties": properties})
        return {"type": "FeatureCollection", "features": features}

    def draw(self) -> Image.Image:
        """The image with its objects, at most 2,048 px a side. A file is read again for it.

        Raises:
            SpeckDetError: The image's file is no longer there.
        """
        if isinstance(self._image, View):
            overview = overview_of(self._image)
        else:
            overview = Overview(self._place.width, self._place.height, self._image)
        return Image.fromarray(overview.picture(class_layers(self, self.class_names)))

    def _repr_jpeg_(self) -> bytes:
        """What a notebook shows."""
        return encode(np.asarray(self.draw()), ".jpg")

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items() if count)
        shapes = f"{len(self):,} {KIND_NAMES[self.kind]}"
        return f"{shapes}: {counts}" if counts else shapes
