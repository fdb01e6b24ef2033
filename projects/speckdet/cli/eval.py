from argparse import Namespace

from speckdet.api.evaluating import evaluate
from speckdet.cli.display import first_process, print_evaluation, print_json, print_table
from speckdet.cli.flags.scoring import scoring_arguments
from speckdet.cli.processes import other_processes


def run(args: Namespace) -> None:
    with other_processes(args.device):
        metrics = evaluate(
            args.model, output=args.output, corruptions=args.corruptions, **scoring_arguments(args)
        )
    if not first_process():
        return
    if args.json:
        return print_json(metrics)
    print_evaluation(metrics, args.threshold)
    if degraded := metrics.get("corruptions"):
        keys = list(degraded[0])[2:]
        rows = [
            [f"{row['corruption']} {row['strength']}", *(row[key] for key in keys)]
            for row in degraded
        ]
        print_table(["corruption", *keys], rows)
