import logging
from argparse import Namespace
from pathlib import Path

from speckdet.cli.display import first_process, print_json, print_scores, print_table
from speckdet.cli.running import detector_and_options
from speckdet.data.layout import open_dataset
from speckdet.data.own_files import make_output_folder
from speckdet.data.splits import split_to_score
from speckdet.data.tree import SPLIT_WORDS
from speckdet.errors import SpeckDetError
from speckdet.evaluation.coco_results import coco_results
from speckdet.evaluation.corruptions import score_corruptions
from speckdet.evaluation.running import evaluate
from speckdet.files import write_json
from speckdet.training.distributed import process_group
from speckdet.training.metrics import read_metrics
from speckdet.training.run_folder import RECORD_NAME
from speckdet.visualization.report import REPORT_NAME, write_report

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    if args.output:
        if (args.output / RECORD_NAME).exists():
            raise SpeckDetError(
                f"{args.output} has its training report, which this would replace. Choose another "
                f"folder, such as {args.output / (args.split or 'eval')}."
            )
        make_output_folder(args.output)
    with process_group(args.device):
        detector, options = detector_and_options(args, args.device)
        dataset = open_dataset(args.data, args.format)
        wanted = args.split and SPLIT_WORDS.get(args.split.lower(), args.split)
        split, samples = split_to_score(dataset, wanted, detector.info.trained_on)
        logger.info("Scoring the %s split: %d images", split, len(samples))
        evaluation = evaluate(detector, samples, dataset.classes, options=options)
        degraded = (
            score_corruptions(detector, samples, dataset.classes, options)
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
        ids = dataset.category_ids.get(split) or dataset.category_ids["train"]
        results = [
            row
            for sample, found in zip(samples, evaluation.found)
            for row in coco_results(found, sample.image_id, ids)
        ]
        write_json(args.output / "detections.json", results)
        write_json(args.output / "scores.json", metrics, indent=1)
        model = Path(args.model)
        history = read_metrics(model) if (model / RECORD_NAME).exists() else []
        title = f"{model.resolve().name} on {dataset.root.name}, {split} split"
        scaling = detector.info.scaling.reading(
            options.bands, options.value_scale, samples[0].image.bands
        )
        write_report(args.output, title, evaluation, samples, scaling, history, degraded)
        logger.info("Report: %s", args.output / REPORT_NAME)
