"""The flags of the commands that train a model, or work with configs."""

import argparse
from pathlib import Path

from speckdet.cli.flags.shared import (
    DATA_HELP,
    TRAINED_HELP,
    Command,
    add_config_file_flag,
    add_label_flags,
    add_metadata_flags,
    add_process_flags,
    band_numbers,
    number,
)
from speckdet.model_files.lookup import DEFAULT_CONFIG

_CONFIG = "a path, or a name from `speckdet configs`"


def _overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="key=value",
        help="changes to the config, such as train.max_iter=2000 for the number of steps",
    )


def _train(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        nargs="?",
        metavar="CONFIG",
        help=f"{_CONFIG}, or a run folder to resume (default: {DEFAULT_CONFIG})",
    )
    _overrides(parser)
    parser.add_argument("--data", help=DATA_HELP)
    parser.add_argument("--output", metavar="RUN", help="the folder for the run")
    parser.add_argument("--resume", action="store_true", help="continue the run in that folder")
    parser.add_argument(
        "--as-published",
        action="store_true",
        help="train on every image of the training split, and choose nothing by the reported one",
    )
    parser.add_argument(
        "--classes",
        type=lambda text: text.split(","),
        metavar="NAMES",
        help="learn only these, as in car,van",
    )
    parser.add_argument(
        "--learn-from",
        nargs="+",
        action="extend",
        metavar="INPUT",
        help="unlabelled images, or folders of them, to learn from too",
    )
    parser.add_argument("--bands", type=band_numbers, help="band numbers from 1 (default: all)")
    add_metadata_flags(parser)
    add_label_flags(parser)
    add_process_flags(parser)


def _export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=TRAINED_HELP)
    parser.add_argument(
        "--output",
        required=True,
        type=Path,
        metavar="FILE",
        help="ends in .onnx, or in .pth for Detectron2",
    )
    add_config_file_flag(parser)


def _profile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help=_CONFIG)
    _overrides(parser)
    parser.add_argument("--size", type=number(int, 32, 4096), default=800, metavar="PX")
    parser.add_argument("--classes", type=number(int, 1, 10_000), default=8, metavar="N")


def _demo(parser: argparse.ArgumentParser) -> None:
    _overrides(parser)
    parser.add_argument("--output", type=Path, default=Path("runs/demo"), metavar="DIR")


COMMANDS = {
    "train": Command("train a detector on your data", _train, "--data my-data --output runs/new"),
    "export": Command(
        "write a model as ONNX, or as weights for Detectron2",
        _export,
        "runs/mine --output mine.onnx",
    ),
    "configs": Command("list the packaged configs", lambda parser: None, ""),
    "profile": Command(
        "count a config's parameters and operations, and time it",
        _profile,
        "dcn_yolo/lite --size 320",
    ),
    "demo": Command("train, score and draw on generated scenes", _demo, "--output runs/demo"),
}
