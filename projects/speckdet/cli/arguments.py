"""The commands' flags."""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from speckdet import __version__
from speckdet.data.formats import LABEL_FORMATS
from speckdet.model_files.lookup import DEFAULT_CONFIG, shipped_models
from speckdet.prediction.formats import OUTPUT_FORMATS
from speckdet.structures.kinds import KIND_NAMES, MATCH_DISTANCE

_DATA = "a folder, an annotation file, a data.yaml, or a benchmark's name"
_TRAINED = f"a model file, a run folder or a shipped model ({', '.join(shipped_models())})"
_MODEL = f"an exported .onnx file, {_TRAINED}"
_CONFIG = "a path, or a name from `speckdet configs`"


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="speckdet", description="Detect tiny objects in satellite and aerial images."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, add_flags, example) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  speckdet {name} {example}".rstrip(),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        add_flags(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
    if argv and argv[0] in _COMMANDS:
        # Overrides and inputs may come before, between or after the flags.
        return commands.choices[argv[0]].parse_intermixed_args(
            argv[1:], argparse.Namespace(command=argv[0])
        )
    return parser.parse_args(argv)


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


def _bands(text: str) -> list[int]:
    try:
        return [int(part) for part in text.strip("[]").replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of band numbers, like 3,2,1"
        ) from None


def _label_flags(parser: argparse.ArgumentParser) -> None:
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
    _shape(parser)
    _area(parser)


def _shape(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shape", choices=KIND_NAMES, help="read the labels as this")


def _match_distance(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--match-distance",
        type=number(float, 0.01, 1000),
        metavar="PX",
        help=f"score as points, each a hit within this (default for points: {MATCH_DISTANCE:g})",
    )


def _area(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--aoi", metavar="FILE", help="polygons: only the ground inside them counts"
    )


def _threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=number(float, 0, 1),
        metavar="SCORE",
        help="default: the model's own, per class",
    )


def _config_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-file",
        metavar="CONFIG",
        help="build the model from this; MODEL may then be Detectron2's .pth or .pkl",
    )


def _running(parser: argparse.ArgumentParser) -> None:
    _config_file(parser)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument(
        "--float32",
        action="store_false",
        dest="mixed_precision",
        help="don't compute in 16 or 8 bits",
    )
    add_reading_flags(parser)


def _statements(parser: argparse.ArgumentParser) -> None:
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
    parser.add_argument("--bands", type=_bands, help="band numbers from 1, in the model's order")
    _statements(parser)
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
        help="the largest side of a tile (default: 1024)",
    )
    parser.add_argument(
        "--overlap",
        type=number(int, 0),
        metavar="PX",
        help="between tiles, if more than the model needs",
    )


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
    parser.add_argument("--data", help=_DATA)
    parser.add_argument("--output", metavar="RUN", help="the folder for the run")
    parser.add_argument("--resume", action="store_true", help="continue the run in that folder")
    parser.add_argument("--bands", type=_bands, help="band numbers from 1 (default: all)")
    _statements(parser)
    _label_flags(parser)
    add_process_flags(parser)


def _eval(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("--data", required=True, help=_DATA)
    parser.add_argument("--split", help="default: val, else test, else all there is")
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="write a report, the scores and COCO results"
    )
    parser.add_argument(
        "--corruptions", action="store_true", help="also score under blur, noise, stripes and fog"
    )
    parser.add_argument(
        "--find-scale", action="store_true", help="search for the scale, as predict does"
    )
    parser.add_argument(
        "--classes",
        type=lambda text: text.split(","),
        metavar="NAMES",
        help="score only these, as in car,van",
    )
    _threshold(parser)
    _match_distance(parser)
    _label_flags(parser)
    _running(parser)


def _score(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", type=Path, metavar="TRUTH.json", help="COCO labels")
    parser.add_argument("detections", type=Path, metavar="DETECTIONS.json", help="COCO results")
    _shape(parser)
    _match_distance(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="images, folders, products, STAC items and URLs"
    )
    parser.add_argument("--output", required=True, type=Path, metavar="DIR", help="for the results")
    parser.add_argument(
        "--format",
        action="append",
        dest="formats",
        default=[],
        choices=OUTPUT_FORMATS,
        help="also write this; may be repeated",
    )
    _threshold(parser)
    _area(parser)
    parser.add_argument(
        "--no-preview", action="store_false", dest="preview", help="draw no pictures"
    )
    parser.add_argument(
        "--skip-existing", action="store_true", help="skip what an earlier run finished"
    )
    _running(parser)


def _check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument("--output", type=Path, metavar="DIR", help="write the set as COCO")
    parser.add_argument(
        "--no-leak-search",
        action="store_false",
        dest="find_leaks",
        help="don't look for near copies and shared ground",
    )
    _label_flags(parser)


def _export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_TRAINED)
    parser.add_argument(
        "--output",
        required=True,
        type=Path,
        metavar="FILE",
        help="ends in .onnx, or in .pth for Detectron2",
    )
    _config_file(parser)


def _profile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help=_CONFIG)
    _overrides(parser)
    parser.add_argument("--size", type=number(int, 32, 4096), default=800, metavar="PX")
    parser.add_argument("--classes", type=number(int, 1, 10_000), default=8, metavar="N")


def _demo(parser: argparse.ArgumentParser) -> None:
    _overrides(parser)
    parser.add_argument("--output", type=Path, default=Path("runs/demo"), metavar="DIR")


#: Each one's summary, flags and example.
_COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None], str]] = {
    "predict": (
        "find objects in images, folders and whole scenes",
        _predict,
        "airplanes scene.tif --output map",
    ),
    "models": ("list the shipped models", lambda parser: None, ""),
    "check": ("show what is in a data set, and what is wrong with it", _check, "my-data"),
    "train": ("train a detector on your data", _train, "--data my-data --output runs/new"),
    "eval": (
        "run a model over labelled images and score it",
        _eval,
        "runs/mine --data my-data --split test",
    ),
    "score": ("score any detector's COCO results", _score, "truth.json detections.json"),
    "export": (
        "write a model as ONNX, or as weights for Detectron2",
        _export,
        "runs/mine --output mine.onnx",
    ),
    "configs": ("list the packaged configs", lambda parser: None, ""),
    "profile": (
        "count a config's parameters and operations, and time it",
        _profile,
        "dcn_yolo/lite --size 320",
    ),
    "demo": ("train, score and draw on generated scenes", _demo, "--output runs/demo"),
}
