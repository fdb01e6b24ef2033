"""Pictures behind the flags of Detectron2's demo, for tools/demo.py."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig
from torch import nn

from speckdet.cli.flags.shared import add_reading_flags, number
from speckdet.cli.main import guarded
from speckdet.config.building import build
from speckdet.config.loading import load_config, set_text
from speckdet.data.dataset import sample_views
from speckdet.errors import SpeckDetError
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.sources import Source, find_sources
from speckdet.imagery.view import view_of
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.inference.options import Options
from speckdet.inference.reading import plan_scene_tiles, prepare_tile, read_tile
from speckdet.inference.runner import Runner
from speckdet.model_files.lookup import is_exported
from speckdet.model_files.model_file import load_model
from speckdet.own_files import OwnFiles, make_output_folder
from speckdet.prediction.job import Outputs
from speckdet.prediction.predict import predict_all
from speckdet.structures.shapes import Shapes
from speckdet.training.fit_config import fit_config, model_input
from speckdet.training.loaders import crop_sampler
from speckdet.training.prepare_data import prepare_data
from speckdet.visualization.drawing import save_picture
from speckdet.visualization.inspection import (
    anchor_picture,
    batch_picture,
    feature_picture,
    truth_picture,
)

#: From an anchor generator, an image's size and its objects, to each matcher's positive anchors.
Matchers = Callable[[Any, tuple[int, int], Shapes], dict[str, Shapes]]
Pictures = Iterator[tuple[str, np.ndarray]]


def main(matchers: Matchers, blocks: tuple[type[nn.Module], ...]) -> int:
    """The detectors supply the `matchers` to compare, and the `blocks` whose features to draw."""
    parser = argparse.ArgumentParser(
        description="Draw detections, labels, batches, anchors or features."
    )
    parser.add_argument(
        "--show",
        default="detections",
        choices=["detections", "features", "truth", "batches", "anchors"],
    )
    parser.add_argument(
        "--model", help="for detections and features; default: train.init_checkpoint"
    )
    parser.add_argument("--input", nargs="+", default=[], help="images and folders for those")
    parser.add_argument("--confidence-threshold", dest="threshold", type=number(float, 0, 1))
    add_reading_flags(parser)
    parser.add_argument(
        "--config-file", default="dcedet/lite", help="for truth, batches and anchors"
    )
    parser.add_argument("--data", help="the labelled data for those")
    parser.add_argument("--count", type=number(int, 1), default=8, help="how many of those")
    parser.add_argument("--output", required=True, type=Path, metavar="DIR")
    parser.add_argument("--opts", nargs="*", default=[], metavar="key=value")
    args = parser.parse_args()
    return guarded(lambda: _run(args, matchers, blocks))


def _run(args: argparse.Namespace, matchers: Matchers, blocks: tuple[type[nn.Module], ...]) -> int:
    cfg = load_config(args.config_file, args.opts)
    if args.show in ("detections", "features"):
        model = args.model or cfg.train.init_checkpoint
        if not (model and args.input):
            raise SpeckDetError(f"--show {args.show} needs --model and --input.")
        runner = Runner.load(model, cfg.train.device)
        options = _options(args)
        if args.show == "detections":
            images = predict_all(runner, args.input, Outputs(args.output), options).images
            print(f"Pictures: {args.output}")
            return int(any("error" in image for image in images))
        pictures = _features(model, runner, find_sources(args.input), options, blocks)
    else:
        if args.data:
            set_text(cfg, "data.source", args.data)
        pictures = _training_data(cfg, args.show, args.count, matchers)

    files = OwnFiles(args.output)
    files.claim(path.name for path in args.output.glob(f"{args.show}-[0-9]*.png"))
    make_output_folder(args.output)
    for position, (name, image) in enumerate(pictures, start=1):
        stem = f"{args.show}-{position}-{name}" if name else f"{args.show}-{position}"
        files.write({f"{stem}.png": partial(save_picture, image=image)})
    print(f"Pictures: {args.output}")
    return 0


def _options(args: argparse.Namespace) -> Options:
    return Options(
        threshold=args.threshold,
        bands=args.bands,
        band_names=args.band_names,
        value_scale=args.value_scale,
        value_offset=args.value_offset,
        unit=args.unit,
        resolution=args.resolution,
        resample=args.resample,
        zoom=args.zoom,
        tile=args.tile,
        overlap=args.overlap,
        find_scale=True,
    )


def _features(
    model: str,
    runner: Runner,
    sources: list[Source],
    options: Options,
    blocks: tuple[type[nn.Module], ...],
) -> Pictures:
    if is_exported(model):
        raise SpeckDetError("An exported model doesn't show its features. Pass the model file.")
    network = TorchNetwork(load_model(model)[0])
    for source in sources:
        view = view_of(open_scene(source), runner.info.input_spec, options)
        for tile in plan_scene_tiles(view, runner.info.span, options):
            if pixels := prepare_tile(tile, read_tile(tile)):  # The first one that has data.
                yield view.scene.path.stem, feature_picture(network, pixels.values, blocks)
                break


def _training_data(cfg: DictConfig, show: str, count: int, matchers: Matchers) -> Pictures:
    data = prepare_data(cfg)
    cfg = fit_config(cfg, data)
    crops = crop_sampler(cfg, data)
    crops.images.reserve()
    size = cfg.dataloader.batch_size
    classes = data.dataset.classes
    if show == "truth":
        trained = {sample.path for sample in data.train[:count]}
        # Whole, with what is held out of them.
        everything = chain.from_iterable(data.dataset.splits.values())
        whole = {sample.path: sample for sample in everything if sample.path in trained}
        samples = list(whole.values())
        for sample, view in zip(samples, sample_views(samples, model_input(cfg)[0], data.options)):
            yield sample.path.stem, truth_picture(sample, view, classes)
    elif show == "batches":
        for step in range(count):
            yield "", batch_picture(crops, range(step * size, (step + 1) * size), classes)
    else:
        if "proposal_generator" not in cfg.model:
            raise SpeckDetError(
                "This config has no RPN whose anchors could be drawn. Use a dcedet one."
            )
        generator = build(cfg.model.proposal_generator.anchor_generator)
        for crop in map(crops, range(count)):
            yield "", anchor_picture(crop, matchers(generator, crop.pixels.shape[:2], crop.labels))
