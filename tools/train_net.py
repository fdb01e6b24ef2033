#!/usr/bin/env python
"""Train or score a config, with Detectron2's flags. Copy this file to make it your own."""

from argparse import Namespace

from omegaconf import DictConfig

from speckdet.api.training import Run
from speckdet.cli.display import print_evaluation
from speckdet.cli.train import print_run
from speckdet.cli.train_net import argument_parser, launch
from speckdet.training import trainer


class Trainer(trainer.Trainer):
    """A `DefaultTrainer`. Override `build_evaluator`, `build_hooks` and the like here."""


def main(cfg: DictConfig, args: Namespace) -> None:
    if args.eval_only:
        print_evaluation(Trainer.evaluate(cfg))
        return
    run = Trainer(cfg)
    run.resume_or_load(resume=args.resume)
    print_run(Run.of(cfg, run.train()))


if __name__ == "__main__":
    raise SystemExit(launch(main, argument_parser().parse_intermixed_args()))
