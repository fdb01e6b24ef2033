"""The flags of the commands that score a model."""

import argparse
from pathlib import Path
from typing import Any

from speckdet.cli.flags.shared import (
    DATA_HELP,
    MODEL_HELP,
    Command,
    add_label_flags,
    add_match_distance_flag,
    add_running_flags,
    add_shape_flag,
    add_threshold_flag,
    running_arguments,
)


def _add_scoring_flags(parser: argparse.ArgumentParser, several_models: bool = False) -> None:
    parser.add_argument("--data", required=True, help=DATA_HELP)
    parser.add_argument("--split", help="default: val, else test, else all there is")
    parser.add_argument(
        "--as-published",
        action="store_true",
        help="score every image of the split, with no search for its scale, in float32",
    )
    parser.add_argument(
        "--classes",
        type=lambda text: text.split(","),
        metavar="NAMES",
        help="score only these, as in car,van",
    )
    add_threshold_flag(parser)
    add_match_distance_flag(parser)
    add_label_flags(parser)
    add_running_flags(parser, several_models)


def scoring_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """Those flags, as the keywords that `evaluate` and `compare` share."""
    return {
        "data": args.data,
        "split": args.split,
        "threshold": args.threshold,
        "classes": args.classes,
        "match_distance": args.match_distance,
        "as_published": args.as_published,
        "format": args.format,
        "class_field": args.class_field,
        "aoi": args.aoi,
        "unlabelled": args.unlabelled,
        "shape": args.shape,
        **running_arguments(args),
    }


def _eval(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="write a report, the scores and COCO results"
    )
    parser.add_argument(
        "--corruptions", action="store_true", help="also score under blur, noise, stripes and fog"
    )
    _add_scoring_flags(parser)


def _compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help=MODEL_HELP)
    parser.add_argument(
        "--table",
        choices=["markdown", "latex", "csv"],
        default="markdown",
        help="how the table is printed (default: markdown)",
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="DIR",
        help="write the table in all three ways, and the detections side by side",
    )
    _add_scoring_flags(parser, several_models=True)


def _score(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", type=Path, metavar="TRUTH.json", help="COCO labels")
    parser.add_argument("detections", type=Path, metavar="DETECTIONS.json", help="COCO results")
    add_shape_flag(parser)
    add_match_distance_flag(parser)


COMMANDS = {
    "eval": Command(
        "run a model over labelled images and score it",
        _eval,
        "runs/mine --data my-data --split test",
    ),
    "compare": Command(
        "score several runs on the same images, as a table for a paper",
        _compare,
        "runs/a runs/b --data my-data --split test --output comparison",
    ),
    "score": Command("score any detector's COCO results", _score, "truth.json detections.json"),
}
