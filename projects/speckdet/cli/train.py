import shlex
from argparse import Namespace
from pathlib import Path

from speckdet.api.training import Run, train
from speckdet.cli.calling import call
from speckdet.cli.display import first_process, print_json, print_scores
from speckdet.machine import launched
from speckdet.model_files.lookup import DEFAULT_CONFIG
from speckdet.training.distributed import launch


def run(args: Namespace) -> None:
    if args.config is None or ("=" in args.config and not Path(args.config).exists()):
        args.overrides = [*filter(None, [args.config]), *args.overrides]
        args.config = DEFAULT_CONFIG
    if not relaunched(args):
        print_run(call(train, args), args.json)


def relaunched(args: Namespace) -> bool:
    """If the flags ask for several processes, run the command in them, and wait."""
    wanted = args.num_gpus * args.num_machines > 1 and not launched()
    if wanted:
        launch(args.relaunch, args.num_gpus, args.num_machines, args.machine_rank, args.dist_url)
    return wanted


def print_run(done: Run, as_json: bool = False) -> None:
    if not first_process():
        return
    if as_json:
        return print_json(
            {"model": str(done.model), "report": str(done.report), "validation": done.validation}
        )
    if done.validation:
        print("Validation scores of the weights that were kept:\n")
        print_scores(done.validation)
    print(f"Model:  {done.model}\nReport: {done.report}\n")
    command = shlex.join(["speckdet", "predict", str(done.folder), "IMAGE", "--output", "map"])
    print(f"Next, look at the mistakes in the report, or map an image:\n  {command}")
