"""Detectron2's flags and launcher, for tools/train_net.py and copies of it."""

import argparse
import sys
from collections.abc import Callable

from omegaconf import DictConfig

from speckdet.cli.flags.shared import add_process_flags
from speckdet.cli.main import guarded
from speckdet.cli.train import relaunched
from speckdet.config.loading import load_config
from speckdet.training.distributed import process_group


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Train or score a LazyConfig.")
    parser.add_argument("--config-file", required=True, help="a path, or a packaged name")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument(
        "--eval-only",
        action="store_true",
        help="score train.init_checkpoint, or the model in train.output_dir, on dataloader.test or "
        "data.val_split; on the test split if that is None",
    )
    add_process_flags(parser)
    parser.add_argument("opts", nargs="*", default=[], metavar="key=value")
    return parser


def launch(main: Callable[[DictConfig, argparse.Namespace], None], args: argparse.Namespace) -> int:
    """Call `main` with the config, in as many processes as the flags ask for."""

    def run() -> None:
        cfg = load_config(args.config_file, args.opts)
        args.relaunch = sys.argv
        if not relaunched(args):
            with process_group(cfg.train.device):
                main(cfg, args)

    return guarded(run)
