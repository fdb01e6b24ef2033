"""`Detector`: a trained model, ready to call on an image."""

from collections.abc import Sequence
from pathlib import Path

from speckdet.api.findings import Findings
from speckdet.imagery.io.opening import Image, open_scene
from speckdet.imagery.view import log_notes, view_of
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.visualization.drawing import Overview


class Detector(Runner):
    """Finds objects in a file or an array of any size. Large images are cut into tiles.

    from speckdet import Detector

    detector = Detector.load("airplanes")
    found = detector("scene.tif")
    print(found)  # 12 upright boxes: 12 airplane
    """

    def __call__(
        self,
        image: Image,
        *,
        threshold: float | None = None,
        bands: Sequence[int] | None = None,
        band_names: Sequence[str] | None = None,
        value_scale: float | None = None,
        value_offset: float | None = None,
        unit: str | None = None,
        resolution: float | None = None,
        resample: bool = True,
        zoom: float | None = None,
        tile: int | None = None,
        overlap: int | None = None,
        augment: bool = False,
    ) -> Findings:
        """Find the objects in one image, best first.

            found = detector("scene.tif", threshold=0.3)

        Args:
            image: A path, a URL, a Pillow image, an open rasterio data set, or an array of
                (height, width, bands) with red first. A rioxarray array keeps its place on the map.
            threshold: The least score. By default each class has its own.
            bands: The numbers, from 1, of the bands to read, in the model's order.
            band_names: The name of each of the image's bands, such as "red" or "B04".
            value_offset: Added to the stored values first.
            value_scale: A factor that then brings them to the model's numbers, or to `unit`.
            unit: What the values are after that, such as "reflectance".
            resolution: Metres per pixel, for an image that states none.
            resample: False keeps the image's own size.
            zoom: A factor on the image's size, in place of the one that is worked out.
            tile, overlap: In px. The overlap is at least what the model's objects need.
            augment: Average over the flips and turns that the model learned from. That is more
                accurate, and takes up to eight times as long.

        Raises:
            SpeckDetError: The image can't be read, or it is unclear what its bands or values are.
        """
        options = Options(
            threshold=threshold,
            bands=bands,
            band_names=band_names,
            value_scale=value_scale,
            value_offset=value_offset,
            unit=unit,
            resolution=resolution,
            resample=resample,
            zoom=zoom,
            tile=tile,
            overlap=overlap,
            augment=augment,
            find_scale=True,
        )
        with open_scene(image) as scene:
            view = view_of(scene, self.info.input_spec, options)
            self.plan_for([view.pixels], options)
            (view,) = self.at_best_scale([view], options)
            log_notes([view])
            # The result must not keep an array alive, and an open data set may be closed later.
            is_named = isinstance(image, str | Path)
            seen = None if is_named else Overview(view.scene.width, view.scene.height)
            watch = (lambda each, pixels: seen.add(each.tile, *pixels)) if seen else None
            (found,) = self.stream([view], options, watch)
        return Findings.of(found, view, self.classes, seen)
