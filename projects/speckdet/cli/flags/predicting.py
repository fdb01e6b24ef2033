"""The flags of the commands that run a model."""

import argparse
from pathlib import Path

from speckdet.cli.flags.shared import (
    MODEL_HELP,
    Command,
    add_area_flag,
    add_running_flags,
    add_threshold_flag,
)
from speckdet.prediction.formats import OUTPUT_FORMATS


def add_visits_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--visits",
        choices=["one", "each"],
        help="one total for all inputs, or one for each (default: by their pixels)",
    )


def _predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="images, folders, products, STAC items and URLs"
    )
    parser.add_argument("--output", required=True, type=Path, metavar="DIR", help="for the results")
    parser.add_argument(
        "--format",
        action="append",
        dest="formats",
        default=[],
        choices=OUTPUT_FORMATS,
        help="also write this; may be repeated",
    )
    add_threshold_flag(parser)
    add_area_flag(parser)
    add_visits_flag(parser)
    parser.add_argument(
        "--no-preview", action="store_false", dest="preview", help="draw no pictures"
    )
    parser.add_argument(
        "--skip-existing", action="store_true", help="skip what an earlier run finished"
    )
    add_running_flags(parser)


COMMANDS = {
    "predict": Command(
        "find objects in images, folders and whole scenes",
        _predict,
        "airplanes scene.tif --output map",
    ),
    "models": Command("list the shipped models", lambda parser: None, ""),
}
