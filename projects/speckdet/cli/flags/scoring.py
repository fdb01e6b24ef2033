"""The flags of the commands that score a model."""

import argparse
from pathlib import Path

from speckdet.cli.flags.shared import (
    DATA_HELP,
    MODEL_HELP,
    Command,
    add_label_flags,
    add_match_distance_flag,
    add_running_flags,
    add_shape_flag,
    add_threshold_flag,
)


def _eval(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--data", required=True, help=DATA_HELP)
    parser.add_argument("--split", help="default: val, else test, else all there is")
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="write a report, the scores and COCO results"
    )
    parser.add_argument(
        "--corruptions", action="store_true", help="also score under blur, noise, stripes and fog"
    )
    parser.add_argument(
        "--find-scale", action="store_true", help="search for the scale, as predict does"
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
    add_running_flags(parser)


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
    "score": Command("score any detector's COCO results", _score, "truth.json detections.json"),
}
