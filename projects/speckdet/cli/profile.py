from argparse import Namespace

from speckdet.cli.display import print_json, print_table
from speckdet.config.loading import load_config
from speckdet.profiling import profile
from speckdet.words import counted


def run(args: Namespace) -> None:
    result = profile(load_config(args.config, args.overrides), args.classes, args.size)
    if args.json:
        print_json(result)
        return
    parts = {**result["parts"], "all": result}
    rows = [[name, part["parameters"], f"{part['macs'] / 1e9:.3f}"] for name, part in parts.items()]
    print_table(["part", "parameters", "GMAC"], rows)
    print(
        f"{result['latency_ms']:.1f} ms for one {args.size} px image on {result['device']}, with "
        f"{counted(result['threads'], 'thread')}.\nThe weights are untrained: work that follows "
        "the number of objects, such as NMS and a second stage, differs in use."
    )
