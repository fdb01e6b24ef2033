"""The flags that several commands have."""

import argparse
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from speckdet.data.formats import LABEL_FORMATS
from speckdet.model_files.lookup import shipped_models
from speckdet.structures.kinds import KIND_NAMES, MATCH_DISTANCE

DATA_HELP = "a folder, an annotation file, a data.yaml, or a benchmark's name"
TRAINED_HELP = f"a model file, a run folder or a shipped model ({', '.join(shipped_models())})"
MODEL_HELP = f"an exported .onnx file, {TRAINED_HELP}"


class Command(NamedTuple):
    summary: str
    add_flags: Callable[[argparse.ArgumentParser], None]
    example: str


def number(kind: type, least: float, most: float = math.inf) -> Callable[[str], float]:
    def read(text: str) -> float:
        try:
            if least <= (value := kind(text)) <= most and math.isfinite(value):
                return value
        except ValueError:
            pass
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a {'whole ' * (kind is int)}number {limits}"
        )

    return read


def add_process_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--num-gpus",
        type=number(int, 1),
        default=1,
        metavar="N",
        help="processes per machine, on CPUs if there is no GPU",
    )
    parser.add_argument("--num-machines", type=number(int, 1), default=1, metavar="N")
    parser.add_argument("--machine-rank", type=number(int, 0), default=0, metavar="N")
    parser.add_argument(
        "--dist-url", default="auto", metavar="URL", help="tcp://HOST:PORT of machine 0"
    )


def band_numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.strip("[]").replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of band numbers, like 3,2,1"
        ) from None


def add_label_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=sorted(LABEL_FORMATS),
        help="the labels to read, if there are several kinds",
    )
    parser.add_argument(
        "--class-field", metavar="NAME", help="the field or column with the class, or none"
    )
    parser.add_argument(
        "--unlabelled", choices=["empty", "skip"], help="what images without a label file are"
    )
    add_shape_flag(parser)
    add_area_flag(parser)


def add_shape_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shape", choices=KIND_NAMES, help="read the labels as this")


def add_match_distance_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--match-distance",
        type=number(float, 0.01, 1000),
        metavar="PX",
        help=f"score as points, each a hit within this (default for points: {MATCH_DISTANCE:g})",
    )


def add_area_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--aoi", metavar="FILE", help="polygons: only the ground inside them counts"
    )


def add_threshold_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=number(float, 0, 1),
        metavar="SCORE",
        help="default: the model's own, per class",
    )


def add_config_file_flag(parser: argparse.ArgumentParser, repeated: bool = False) -> None:
    parser.add_argument(
        "--config-file",
        action="append" if repeated else "store",
        metavar="CONFIG",
        help="has the code of the model's own blocks; MODEL may then be Detectron2's .pth or .pkl",
    )


def add_running_flags(parser: argparse.ArgumentParser, several_models: bool = False) -> None:
    add_config_file_flag(parser, repeated=several_models)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument(
        "--float32",
        action="store_false",
        dest="mixed_precision",
        help="don't compute in 16 or 8 bits",
    )
    parser.add_argument(
        "--augment",
        action="store_true",
        help="average over flips and turns: more accurate, and up to 8 times as slow",
    )
    add_reading_flags(parser)


def running_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_running_flags`, as the public functions take them."""
    return {
        "bands": args.bands,
        "band_names": args.band_names,
        "value_scale": args.value_scale,
        "value_offset": args.value_offset,
        "unit": args.unit,
        "resolution": args.resolution,
        "resample": args.resample,
        "zoom": args.zoom,
        "tile": args.tile,
        "overlap": args.overlap,
        "augment": args.augment,
        "device": args.device,
        "mixed_precision": args.mixed_precision,
        "config_file": args.config_file,
    }


def add_metadata_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for images that don't state these themselves")
    group.add_argument(
        "--band-names",
        type=lambda text: text.replace(",", " ").split(),
        metavar="NAMES",
        help="in the file's order, as in blue,green,red,nir",
    )
    group.add_argument(
        "--value-offset",
        type=number(float, -1e12, 1e12),
        metavar="X",
        help="add X to the pixel values",
    )
    group.add_argument(
        "--value-scale", type=number(float, 1e-12), metavar="X", help="then multiply them by X"
    )
    group.add_argument("--unit", help="what the values are after that, such as reflectance")
    group.add_argument(
        "--resolution", type=number(float, 1e-6), metavar="M", help="metres per pixel"
    )


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bands", type=band_numbers, help="band numbers from 1, in the model's order"
    )
    add_metadata_flags(parser)
    size = parser.add_mutually_exclusive_group()
    size.add_argument(
        "--native-resolution",
        action="store_false",
        dest="resample",
        help="don't resample to the model's resolution",
    )
    size.add_argument(
        "--zoom", type=float, metavar="X", help="resample by X instead: 0.25 shrinks to a quarter"
    )
    parser.add_argument(
        "--tile",
        type=number(int, 64, 8192),
        metavar="PX",
        help="the largest side of a tile (default: 1024, or more in a large scene)",
    )
    parser.add_argument(
        "--overlap",
        type=number(int, 0),
        metavar="PX",
        help="between tiles, if more than the model needs",
    )
