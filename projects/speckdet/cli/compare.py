import logging
from argparse import Namespace

from speckdet.api.comparing import compare
from speckdet.api.tables import TABLES
from speckdet.cli.display import first_process, print_json
from speckdet.cli.flags.scoring import scoring_arguments
from speckdet.cli.processes import other_processes

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    with other_processes(args.device):
        result = compare(args.runs, output=args.output, **scoring_arguments(args))
    if not first_process():
        return
    if args.json:
        return print_json(result)
    # On standard error, so that the table can go straight into a file.
    for caution in result["cautions"]:
        logger.warning("%s", caution)
    print(TABLES[args.table](result["rows"]), end="")
