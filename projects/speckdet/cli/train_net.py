"""`train` and `eval` behind Detectron2's flags, for tools/train_net.py."""

import argparse
import sys

from speckdet.cli.arguments import add_process_flags
from speckdet.cli.display import first_process, print_scores
from speckdet.cli.main import guarded


def main() -> int:
    parser = argparse.ArgumentParser(description="Train or score a LazyConfig.")
    parser.add_argument("--config-file", required=True, help="a path, or a packaged name")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument(
        "--eval-only",
        action="store_true",
        help="score train.init_checkpoint, or the model in train.output_dir, on data.val_split; "
        "on the test split if that is None",
    )
    add_process_flags(parser)
    parser.add_argument("opts", nargs="*", default=[], metavar="key=value")
    args = parser.parse_intermixed_args()
    args.relaunch = sys.argv
    return guarded(lambda: _run(args))


def _run(args: argparse.Namespace) -> None:
    from speckdet.cli.train import relaunched, train_and_print
    from speckdet.config.loading import load_config
    from speckdet.training.distributed import process_group
    from speckdet.training.run import evaluate_config

    cfg = load_config(args.config_file, args.opts)
    if relaunched(args):
        return
    if not args.eval_only:
        train_and_print(cfg, args.resume)
        return
    with process_group(cfg.train.device):
        metrics = evaluate_config(cfg).metrics
    if first_process():
        print_scores(metrics)
