"""From the command line to a command and its arguments."""

import argparse
from collections.abc import Sequence

from speckdet import __version__
from speckdet.cli.flags import data, predicting, reviewing, scoring, training

_COMMANDS = (
    predicting.COMMANDS | reviewing.COMMANDS | data.COMMANDS | training.COMMANDS | scoring.COMMANDS
)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="speckdet", description="Detect tiny objects in satellite and aerial images."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, add_flags, example) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  speckdet {name} {example}".rstrip(),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        add_flags(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
    if argv and argv[0] in _COMMANDS:
        # Overrides and inputs may come before, between or after the flags.
        return commands.choices[argv[0]].parse_intermixed_args(
            argv[1:], argparse.Namespace(command=argv[0])
        )
    return parser.parse_args(argv)
