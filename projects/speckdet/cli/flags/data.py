"""The flags of the commands that look at a data set."""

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


COMMANDS = {
    "check": Command("show what is in a data set, and what is wrong with it", _check, "my-data"),
}
