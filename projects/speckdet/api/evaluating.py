"""`evaluate`: a model's scores on labelled images, and its report."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from speckdet.api.arguments import options_in
from speckdet.api.models import runner_for
from speckdet.data.dataset import Dataset, Sample, sample_views
from speckdet.data.discovery.file_index import SPLIT_WORDS
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.errors import SpeckDetError
from speckdet.evaluation.corruptions import score_corruptions
from speckdet.evaluation.evaluate import run_and_score, thresholds_for, with_counts
from speckdet.evaluation.scoring import Evaluation
from speckdet.evaluation.select_split import only_classes, split_to_score
from speckdet.files import write_json
from speckdet.imagery.view import log_notes
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.machine import place_in_group
from speckdet.model_files.metrics_file import read_metrics
from speckdet.model_files.run_record import read_run_record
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
    find_scale: bool = False,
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
    device: str = "auto",
    mixed_precision: bool = True,
    config_file: str | Path | None = None,
) -> dict[str, Any]:
    """Run a model over labelled images, and score it.

        scores = speckdet.evaluate("runs/mine", "my-data", split="test")
        print(scores["AP"], scores["F1"], scores["count_error"])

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
        find_scale: Search for the scale of images that state no resolution, as `predict` does.
        bands, band_names, value_scale, value_offset, unit, resolution, resample, zoom, tile,
            overlap: How the images are read, as for a call of `Detector`.
        device, mixed_precision: As for `Detector.load`.
        config_file: The config to build the model from, if it has blocks of your own.

    Returns:
        What `speckdet eval --json` prints: percentages, with None for what is undefined.

    Raises:
        SpeckDetError: The labels have errors, or don't fit the model, or `output` has files of
            yours that would be replaced.
    """
    arguments = dict(locals())
    files = _claimed(Path(output), split) if output else None
    runner = runner_for(model, config_file, device, mixed_precision, data)
    source = Path("model" if isinstance(model, Runner) else model)
    is_run = not isinstance(model, Runner) and (source / RUN_RECORD).exists()
    record = read_run_record(source / RUN_RECORD) if is_run else None
    options = options_in(arguments, Options)
    labels = options_in(arguments | {"model_shape": runner.info.shape}, LabelOptions).for_scoring()
    dataset = _open(str(data), split, _as_in_training(labels, str(data), record), bool(config_file))
    wanted = split and SPLIT_WORDS.get(split.lower(), split)
    split, samples = split_to_score(dataset, wanted, runner.info, record)
    samples = only_classes(samples, dataset.classes, classes) if classes else samples
    logger.info("Scoring the %s split: %d images", split, len(samples))
    views = runner.at_best_scale(sample_views(samples, runner.info.input_spec, options), options)
    log_notes(views)
    evaluation = run_and_score(runner, samples, dataset.classes, options=options, views=views)
    metrics = with_counts(evaluation, runner, dataset.classes, threshold)
    if corruptions:
        metrics["corruptions"] = score_corruptions(runner, samples, dataset.classes, options, views)

    if files and place_in_group()[0] == 0:
        from speckdet.visualization.report import write_report  # Matplotlib is slow to import.

        history = read_metrics(source) if is_run else []
        degraded = metrics.get("corruptions", [])
        title = f"{source.resolve().name} on {dataset.root.name}, {split} split"
        results = _results(dataset, split, samples, evaluation)
        cuts = thresholds_for(runner, dataset.classes, threshold)
        files.write(
            {
                _DETECTIONS: lambda path: write_json(path, results),
                _SCORES: lambda path: write_json(path, metrics, indent=1),
                REPORT_NAME: lambda path: write_report(
                    path, title, evaluation, views, history, degraded, cuts
                ),
            }
        )
        logger.info("Report: %s", files.folder / REPORT_NAME)
    return metrics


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


def _open(data: str, split: str | None, options: LabelOptions, may_be_registered: bool) -> Dataset:
    if may_be_registered:
        from speckdet.data.registered import is_registered, listed, open_listed

        if is_registered(data):
            return open_listed({split or "val": listed(data)}, options)
    return open_dataset(data, options)


def _as_in_training(
    options: LabelOptions, data: str, record: dict[str, Any] | None
) -> LabelOptions:
    """A run's own data is read as it was then, as far as the flags leave that open."""
    trained = record["config"]["data"] if record else {}
    if not trained or Path(str(trained["source"])).resolve() != Path(data).resolve():
        return options
    keys = ("format", "class_field", "aoi", "unlabelled", "match_distance")
    return replace(
        options, ask=False, **{key: getattr(options, key) or trained.get(key) for key in keys}
    )


def _results(
    dataset: Dataset, split: str, samples: Sequence[Sample], evaluation: Evaluation
) -> list[dict[str, Any]]:
    """With the class ids of the split that each image is from, which a held-out one has left."""
    homes = {sample.path: name for name, held in dataset.splits.items() for sample in held}
    homes |= {sample.path: split for sample in dataset.splits.get(split, ())}
    rows: list[dict[str, Any]] = []
    for sample, found in zip(samples, evaluation.found):
        # Only COCO labels give images ids that mean anything outside.
        name = {"file_name": sample.path.relative_to(dataset.root).as_posix()}
        own = coco_results(found, sample.image_id, dataset.category_ids[homes[sample.path]])
        rows += own if dataset.format == "coco" else [row | name for row in own]
    return rows
