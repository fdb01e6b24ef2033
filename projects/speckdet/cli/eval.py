import logging
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from speckdet.cli.detector_flags import detector_and_options, other_processes
from speckdet.cli.display import first_process, print_evaluation, print_json, print_table
from speckdet.cli.label_flags import label_options
from speckdet.data.dataset import Dataset, Sample, sample_views
from speckdet.data.discovery.file_index import SPLIT_WORDS
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.errors import SpeckDetError
from speckdet.evaluation.choosing import split_to_score
from speckdet.evaluation.coco_results import coco_results
from speckdet.evaluation.corruptions import score_corruptions
from speckdet.evaluation.evaluate import evaluate, with_counts
from speckdet.evaluation.scoring import Evaluation
from speckdet.files import write_json
from speckdet.imagery.view import log_notes
from speckdet.model_files.metrics_file import read_metrics
from speckdet.model_files.run_record import read_run_record
from speckdet.own_files import RUN_RECORD, OwnFiles, make_output_folder
from speckdet.structures.kinds import Kind
from speckdet.visualization.report import REPORT_NAME, write_report

logger = logging.getLogger(__name__)


_DETECTIONS, _SCORES = "detections.json", "scores.json"


def run(args: Namespace) -> None:
    if args.output:
        if (args.output / RUN_RECORD).exists():
            raise SpeckDetError(
                f"{args.output} has its training report, which this would replace. Choose another "
                f"folder, such as {args.output / (args.split or 'eval')}."
            )
        OwnFiles(args.output).claim([_DETECTIONS, _SCORES, REPORT_NAME])
        make_output_folder(args.output)
    model = Path(args.model)
    is_run = (model / RUN_RECORD).exists()
    with other_processes(args.device):
        detector, options = detector_and_options(args)
        record = read_run_record(model / RUN_RECORD) if is_run else None
        dataset = _open(args, record, detector.info.shape)
        wanted = args.split and SPLIT_WORDS.get(args.split.lower(), args.split)
        split, samples = split_to_score(dataset, wanted, detector.info, record)
        logger.info("Scoring the %s split: %d images", split, len(samples))
        views = sample_views(samples, detector.info.needs, options)
        views = detector.at_best_scale(views, options)
        log_notes(views)
        evaluation = evaluate(detector, samples, dataset.classes, options=options, views=views)
        degraded = (
            score_corruptions(detector, samples, dataset.classes, options, views)
            if args.corruptions
            else []
        )
    if not first_process():
        return

    metrics = with_counts(evaluation, detector, dataset.classes, args.threshold)
    metrics |= {"corruptions": degraded} if degraded else {}
    if args.json:
        print_json(metrics)
    else:
        print_evaluation(metrics, args.threshold)
        if degraded:
            keys = list(degraded[0])[2:]
            rows = [
                [f"{row['corruption']} {row['strength']}", *(row[key] for key in keys)]
                for row in degraded
            ]
            print_table(["corruption", *keys], rows)

    if args.output:
        history = read_metrics(model) if is_run else []
        title = f"{model.resolve().name} on {dataset.root.name}, {split} split"
        results = _results(dataset, split, samples, evaluation)
        OwnFiles(args.output).write(
            {
                _DETECTIONS: lambda path: write_json(path, results),
                _SCORES: lambda path: write_json(path, metrics, indent=1),
                REPORT_NAME: lambda path: write_report(
                    path, title, evaluation, views, history, degraded
                ),
            }
        )
        logger.info("Report: %s", args.output / REPORT_NAME)


def _open(args: Namespace, record: dict[str, Any] | None, shape: Kind) -> Dataset:
    options = replace(label_options(args), model_shape=shape)
    if args.config_file:  # It may have registered the set.
        from speckdet.data.registered import is_registered, listed, open_listed

        if is_registered(args.data):
            return open_listed({args.split or "val": listed(args.data)}, options)
    return open_dataset(args.data, _as_in_training(options, args.data, record))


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
