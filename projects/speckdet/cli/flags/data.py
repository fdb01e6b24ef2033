"""The flags of the commands that make or look at data."""

import argparse
from pathlib import Path

from speckdet.cli.flags.shared import (
    DATA_HELP,
    Command,
    add_label_flags,
)


def _check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--output", type=Path, metavar="DIR", help="write the set as COCO")
    parser.add_argument(
        "--no-leak-search",
        action="store_false",
        dest="find_leaks",
        help="don't look for near copies and shared ground",
    )
    parser.add_argument(
        "--as-published",
        action="store_true",
        help="take the splits as they are, with no image left out or held out",
    )
    add_label_flags(parser)


def _sample(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=Path, default=Path("sample"), metavar="DIR", help="default: sample"
    )


COMMANDS = {
    "sample": Command("draw a scene to try SpeckDet on", _sample, "--output sample"),
    "check": Command("show what is in a data set, and what is wrong with it", _check, "my-data"),
}
