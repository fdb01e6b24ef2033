"""The flags of the commands that check a count."""

import argparse
from pathlib import Path

from speckdet.cli.flags.predicting import add_visits_flag
from speckdet.cli.flags.shared import (
    MODEL_HELP,
    Command,
    add_area_flag,
    add_running_flags,
    add_threshold_flag,
    number,
)
from speckdet.prediction.formats import OUTPUT_FORMATS


def _add_subject_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="as for predict; only needed the first time"
    )
    parser.add_argument("--model", metavar="MODEL", help=MODEL_HELP)
    add_threshold_flag(parser)
    add_area_flag(parser)
    add_visits_flag(parser)
    parser.add_argument("--seed", type=number(int, 0), metavar="N", help="for the random draw")
    add_running_flags(parser)


def _review(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", required=True, type=Path, metavar="DIR", help="for the review")
    parser.add_argument(
        "--port", type=number(int, 0, 65535), default=0, metavar="N", help="default: any free one"
    )
    parser.add_argument(
        "--no-browser", action="store_false", dest="browser", help="only print the page's address"
    )
    _add_subject_flags(parser)


def _count(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", type=Path, metavar="DIR", help="the review's folder")
    parser.add_argument(
        "--format",
        action="append",
        dest="formats",
        default=[],
        choices=OUTPUT_FORMATS,
        help="also write this; may be repeated",
    )
    parser.add_argument(
        "--draw",
        type=number(int, 1),
        metavar="N",
        help="write the sample's first N windows as a layer, to correct in QGIS",
    )
    _add_subject_flags(parser)


COMMANDS = {
    "review": Command(
        "correct windows in your browser, to teach a model or for a count with an interval",
        _review,
        "scene.tif --model airplanes --output checked",
    ),
    "count": Command(
        "print a review's totals, and write them for a client", _count, "checked --format html"
    ),
}
