import shlex
from argparse import Namespace
from itertools import filterfalse
from pathlib import Path

from speckdet.api.training import Run, train
from speckdet.cli.display import first_process, print_json, print_scores
from speckdet.imagery.io.urls import is_url
from speckdet.machine import launched
from speckdet.model_files.lookup import DEFAULT_CONFIG
from speckdet.training.distributed import launch


def run(args: Namespace) -> None:
    if args.learn_from:  # It takes all the words that follow it, so also any overrides.
        args.overrides = [*args.overrides, *filter(_is_override, args.learn_from)]
        args.learn_from = list(filterfalse(_is_override, args.learn_from))
    if args.config is None or _is_override(args.config):
        args.overrides = [*filter(None, [args.config]), *args.overrides]
        args.config = DEFAULT_CONFIG
    if relaunched(args):
        return
    done = train(
        args.data,
        args.output,
        config=args.config,
        overrides=args.overrides,
        resume=args.resume,
        as_published=args.as_published,
        classes=args.classes,
        learn_from=args.learn_from,
        format=args.format,
        class_field=args.class_field,
        aoi=args.aoi,
        unlabelled=args.unlabelled,
        shape=args.shape,
        bands=args.bands,
        band_names=args.band_names,
        value_scale=args.value_scale,
        value_offset=args.value_offset,
        unit=args.unit,
        resolution=args.resolution,
    )
    print_run(done, args.json)


def _is_override(word: str) -> bool:
    return "=" in word and not is_url(word) and not Path(word).exists()


def relaunched(args: Namespace) -> bool:
    """If the flags ask for several processes, run the command in them, and wait."""
    several = args.num_gpus * args.num_machines > 1 and not launched()
    if several:
        launch(args.relaunch, args.num_gpus, args.num_machines, args.machine_rank, args.dist_url)
    return several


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
