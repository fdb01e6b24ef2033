"""`predict`: from images to maps and counts on disk."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from speckdet.api.areas import AreaOfInterest, areas_of
from speckdet.api.models import runner_for
from speckdet.errors import SpeckDetError
from speckdet.imagery.io.opening import Image, open_scene
from speckdet.imagery.scene import Scene
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.prediction.formats import OUTPUT_FORMATS
from speckdet.prediction.job import Outputs
from speckdet.prediction.predict import Predictions, predict_all


def predict(
    model: str | Path | Runner,
    inputs: Image | Sequence[Image],
    output: str | Path,
    *,
    formats: Sequence[str] = (),
    threshold: float | None = None,
    aoi: AreaOfInterest | None = None,
    visits: str | None = None,
    preview: bool = True,
    skip_existing: bool = False,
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
    device: str = "auto",
    mixed_precision: bool = True,
    config_file: str | Path | None = None,
) -> Predictions:
    """Find the objects in files and folders, and write a result for each.

        result = speckdet.predict("airplanes", "scenes/", "map", formats=["gpkg"])
        print(result.counts)

    Args:
        model: A `Detector`, or whatever `Detector.load` takes.
        inputs: Images, folders, products, STAC items and URLs, or arrays as for `Detector`.
        output: The folder for the results.
        formats: Any of "gpkg", "csv", "coco" and "json", to write beside the GeoJSON; "html", a
            page with the map and the totals; "density", a GeoTIFF of objects per hectare.
        threshold: The least score. By default each class has its own.
        aoi: A vector file or a GeoDataFrame. Only the ground inside its polygons is searched, and
            each is counted.
        visits: "one" counts all inputs as one mosaic, and "each" gives each its own total. By
            default, inputs that show the same ground differently are visits with a total each.
        preview: Draw a picture of each result.
        skip_existing: Skip the inputs that the same model and options have finished.
        bands, band_names, value_scale, value_offset, unit, resolution, resample, zoom, tile,
            overlap, augment: How the images are read and searched, as for a call of `Detector`.
        device, mixed_precision: As for `Detector.load`.
        config_file: The config to build the model from, if it has blocks of your own.

    Returns:
        The `counts` of all inputs together, which are None if no ground was searched, or if they
        are several `visits`. Those have a "name" and "counts" each. `zones` has a row for each
        polygon of `aoi` and each visit. `images` has the outcome of each input. One that can't be
        read has an "error" there, and the others are still done.

    Raises:
        SpeckDetError: The model or an input is not there, an option is wrong, another run is using
            `output`, or nothing settles which inputs are one visit.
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
    formats = [formats] if isinstance(formats, str) else formats
    if unknown := [name for name in formats if name not in OUTPUT_FORMATS]:
        raise SpeckDetError(f"There is no format {unknown[0]}. Use {', '.join(OUTPUT_FORMATS)}.")
    outputs = Outputs(Path(output), formats, preview, skip_existing)
    areas = areas_of(aoi)
    runner = runner_for(model, config_file, device, mixed_precision)
    return predict_all(runner, _sources(inputs), outputs, options, areas, visits)


def _sources(inputs: Any) -> list[str | Scene]:
    is_one = isinstance(inputs, str) or getattr(inputs, "ndim", 1) > 1
    images = inputs if isinstance(inputs, Iterable) and not is_one else [inputs]
    return [
        os.fspath(image) if isinstance(image, str | os.PathLike) else open_scene(image)
        for image in images
    ]
