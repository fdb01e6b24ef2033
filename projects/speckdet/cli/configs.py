from argparse import Namespace

from speckdet.cli.display import print_json
from speckdet.config.packaged import packaged_configs, summary


def run(args: Namespace) -> None:
    configs = {name: summary(path) for name, path in packaged_configs().items()}
    if args.json:
        print_json({"configs": configs})
    else:
        width = max(map(len, configs), default=0)
        for name, text in configs.items():
            print(f"{name:{width}}  {text}")
