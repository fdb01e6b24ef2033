"""`predict`: from images to maps and counts on disk."""

import os
from collections.abc import Sequence
from pathlib import Path

from speckdet.api.arguments import options_in
from speckdet.api.models import runner_for
from speckdet.errors import SpeckDetError
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.prediction.formats import OUTPUT_FORMATS
from speckdet.prediction.job import Outputs
from speckdet.prediction.predict import Predictions, predict_all


def predict(
    model: str | Path | Runner,
    inputs: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    formats: Sequence[str] = (),
    threshold: float | None = None,
    aoi: str | Path | None = None,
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
    device: str = "auto",
    mixed_precision: bool = True,
    config_file: str | Path | None = None,
) -> Predictions:
    """Find the objects in files and folders, and write a result for each.

        result = speckdet.predict("airplanes", "scenes/", "map", formats=["gpkg"])
        print(result.counts)

    Args:
        model: A `Detector`, or whatever `Detector.load` takes.
        inputs: Images, folders, products, STAC items and URLs.
        output: The folder for the results.
        formats: Any of "gpkg", "csv", "coco" and "json", to write beside the GeoJSON.
        threshold: The least score. By default each class has its own.
        aoi: A vector file. Only the ground inside its polygons is searched, and each is counted.
        preview: Draw a picture of each result.
        skip_existing: Skip the inputs that the same model and options have finished.
        bands, band_names, value_scale, value_offset, unit, resolution, resample, zoom, tile,
            overlap: How the images are read, as for a call of `Detector`.
        device, mixed_precision: As for `Detector.load`.
        config_file: The config to build the model from, if it has blocks of your own.

    Returns:
        The `counts` of all inputs together, and under `images` the outcome of each. An input that
        can't be read has an "error" there, and the others are still done.

    Raises:
        SpeckDetError: The model or an input is not there, or an option is wrong.
    """
    options = options_in({**locals(), "find_scale": True}, Options)
    formats = [formats] if isinstance(formats, str) else formats
    if unknown := [name for name in formats if name not in OUTPUT_FORMATS]:
        raise SpeckDetError(f"There is no format {unknown[0]}. Use {', '.join(OUTPUT_FORMATS)}.")
    inputs = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    outputs = Outputs(Path(output), formats, preview, skip_existing)
    return predict_all(
        runner_for(model, config_file, device, mixed_precision), inputs, outputs, options, aoi
    )
