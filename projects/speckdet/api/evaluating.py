"""`evaluate`: a model's scores on labelled images, and its report."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from speckdet.api.trials import Request, Trial, prepare_trial, run_trial
from speckdet.data.options import LabelOptions
from speckdet.errors import SpeckDetError
from speckdet.evaluation.corruptions import score_corruptions
from speckdet.evaluation.scoring import Evaluation
from speckdet.files import write_json
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.machine import place_in_group
from speckdet.model_files.metrics_file import read_metrics
from speckdet.own_files import REPORT_NAME, RUN_RECORD, OwnFiles, make_output_folder
from speckdet.structures.coco import coco_results
from speckdet.structures.kinds import Kind

logger = logging.getLogger(__name__)

_DETECTIONS = "detections.json"
_SCORES = "scores.json"


def evaluate(
    model: str | Path | Runner,
    data: str | Path,
    *,
    split: str | None = None,
    output: str | Path | None = None,
    threshold: float | None = None,
    classes: Sequence[str] | None = None,
    match_distance: float | None = None,
    corruptions: bool = False,
    as_published: bool = False,
    format: str | None = None,
    class_field: str | None = None,
    aoi: str | Path | None = None,
    unlabelled: Literal["empty", "skip"] | None = None,
    shape: Kind | None = None,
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
) -> dict[str, Any]:
    """Score what `predict` would report, on the labelled ground that the model has not seen.

        scores = speckdet.evaluate("runs/mine", "my-data", split="test")
        print(scores["AP"], scores["F1"], scores["intervals"]["F1"])

    Args:
        model: A `Detector`, or whatever `Detector.load` takes.
        data, format, class_field, aoi, unlabelled: As for `check`.
        split: By default "val", else "test", else all there is.
        output: A folder for report.html, scores.json and detections.json.
        threshold: The least score for precision, recall and the count. By default the model's own.
        classes: Score only these. The other objects then count neither for nor against.
        shape: Score as this. By default it is the model's own, wherever the labels allow that.
        match_distance: Score as points, each a hit within so many px. For points, 10 by default.
        corruptions: Also score under blur, noise, stripes and fog.
        as_published: Score every image of the split, at its own scale and in float32, as papers
            do. The named benchmarks are always scored so.
        bands, band_names, value_scale, value_offset, unit, resolution, resample, zoom, tile,
            overlap, augment: How the images are read and searched, as for a call of `Detector`.
        device, mixed_precision: As for `Detector.load`.
        config_file: The config to build the model from, if it has blocks of your own.

    Returns:
        What `speckdet eval --json` prints: percentages, with None for what is undefined. Its
        "caution" is None, unless the scores rest on too few objects, or on training ground.

    Raises:
        SpeckDetError: The labels have errors, or don't fit the model, or `output` has files of
            yours that would be replaced.
    """
    request = Request(
        data=str(data),
        split=split,
        classes=classes,
        as_published=as_published,
        labels=LabelOptions(
            format=format,
            class_field=class_field,
            aoi=aoi,
            unlabelled=unlabelled,
            shape=shape,
            match_distance=match_distance,
        ),
        options=Options(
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
        ),
        device=device,
        mixed_precision=mixed_precision,
        config_file=config_file,
    )
    files = _claimed(Path(output), split) if output else None
    trial = prepare_trial(model, request)
    evaluation, scores = run_trial(trial)
    if corruptions:
        scores["corruptions"] = score_corruptions(
            trial.runner, trial.samples, trial.dataset.classes, trial.options, trial.views
        )
    if files and place_in_group()[0] == 0:
        _write(files, trial, evaluation, scores)
    return scores


def _claimed(output: Path, split: str | None) -> OwnFiles:
    if (output / RUN_RECORD).exists():
        raise SpeckDetError(
            f"{output} has its training report, which this would replace. Choose another "
            f"folder, such as {output / (split or 'eval')}."
        )
    files = OwnFiles(output)
    files.claim([_DETECTIONS, _SCORES, REPORT_NAME])
    make_output_folder(output)
    return files


def _write(files: OwnFiles, trial: Trial, evaluation: Evaluation, scores: dict[str, Any]) -> None:
    from speckdet.visualization.report import write_report  # Matplotlib is slow to import.

    model = Path(trial.model or "model")
    history = read_metrics(model) if trial.record and model.is_dir() else []
    title = f"{model.resolve().name} on {trial.dataset.root.name}, {trial.split} split"
    files.write(
        {
            _DETECTIONS: lambda path: write_json(path, _results(trial, evaluation)),
            _SCORES: lambda path: write_json(path, scores, indent=1),
            REPORT_NAME: lambda path: write_report(
                path, title, evaluation, trial.views, history, trial.thresholds, scores
            ),
        }
    )
    logger.info("Report: %s", files.folder / REPORT_NAME)


def _results(trial: Trial, evaluation: Evaluation) -> list[dict[str, Any]]:
    """With the class ids of the split that each image is from, which a held-out one has left."""
    dataset = trial.dataset
    homes = {sample.path: name for name, samples in dataset.splits.items() for sample in samples}
    homes |= {sample.path: trial.split for sample in dataset.splits.get(trial.split, ())}
    results: list[dict[str, Any]] = []
    for sample, found in zip(trial.samples, evaluation.found):
        rows = coco_results(found, sample.image_id, dataset.category_ids[homes[sample.path]])
        # Only COCO labels give images ids that mean anything outside.
        name = {"file_name": sample.path.relative_to(dataset.image_root).as_posix()}
        results += rows if dataset.format == "coco" else [row | name for row in rows]
    return results
