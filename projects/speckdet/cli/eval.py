import logging
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from speckdet.cli.detector_flags import detector_and_options
from speckdet.cli.display import first_process, print_json, print_scores, print_table
from speckdet.data.dataset import Dataset, Sample
from speckdet.data.discovery.file_index import SPLIT_WORDS
from speckdet.data.division import split_to_score
from speckdet.data.opening import open_dataset
from speckdet.errors import SpeckDetError
from speckdet.evaluation.coco_results import coco_results
from speckdet.evaluation.corruptions import score_corruptions
from speckdet.evaluation.evaluate import evaluate
from speckdet.evaluation.scoring import Evaluation
from speckdet.files import write_json
from speckdet.imagery.view import log_notes, views_of
from speckdet.machine import launched
from speckdet.model_files.metrics_file import read_metrics
from speckdet.own_files import RUN_RECORD, make_output_folder
from speckdet.visualization.report import REPORT_NAME, write_report

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    if args.output:
        if (args.output / RUN_RECORD).exists():
            raise SpeckDetError(
                f"{args.output} has its training report, which this would replace. Choose another "
                f"folder, such as {args.output / (args.split or 'eval')}."
            )
        make_output_folder(args.output)
    with _other_processes(args.device):
        detector, options = detector_and_options(args)
        dataset = open_dataset(args.data, args.format)
        wanted = args.split and SPLIT_WORDS.get(args.split.lower(), args.split)
        split, samples = split_to_score(dataset, wanted, detector.info.trained_on)
        logger.info("Scoring the %s split: %d images", split, len(samples))
        views = views_of([sample.scene for sample in samples], detector.info.needs, options)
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

    metrics = evaluation.metrics | ({"corruptions": degraded} if degraded else {})
    if args.json:
        print_json(metrics)
    else:
        print_scores(metrics)
        if degraded:
            rows = [
                [f"{row['corruption']} {row['strength']}", row["AP"], row["AP50"], row["APvt"]]
                for row in degraded
            ]
            print_table(["corruption", "AP", "AP50", "APvt"], rows)

    if args.output:
        write_json(args.output / "detections.json", _results(dataset, samples, evaluation))
        write_json(args.output / "scores.json", metrics, indent=1)
        model = Path(args.model)
        history = read_metrics(model) if (model / RUN_RECORD).exists() else []
        title = f"{model.resolve().name} on {dataset.root.name}, {split} split"
        write_report(args.output, title, evaluation, views, history, degraded)
        logger.info("Report: %s", args.output / REPORT_NAME)


def _other_processes(device: str) -> AbstractContextManager[None]:
    if not launched():
        return nullcontext()
    from speckdet.training.distributed import process_group  # Only this needs torch.

    return process_group(device)


def _results(
    dataset: Dataset, samples: Sequence[Sample], evaluation: Evaluation
) -> list[dict[str, Any]]:
    """With the class ids of the split that each image is from, which a held-out one has left."""
    homes = {id(sample): split for split, held in dataset.splits.items() for sample in held}
    rows: list[dict[str, Any]] = []
    for sample, found in zip(samples, evaluation.found):
        # Only COCO labels give images ids that mean anything outside.
        name = {"file_name": sample.path.relative_to(dataset.root).as_posix()}
        own = coco_results(found, sample.image_id, dataset.category_ids[homes[id(sample)]])
        rows += own if dataset.format == "coco" else [row | name for row in own]
    return rows
