"""The public benchmarks, by name, as their makers distribute them."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from speckdet.errors import SpeckDetError


class Benchmark(NamedTuple):
    folder: str
    address: str
    #: A pattern for its COCO files, in a folder that may also hold another version's.
    coco_files: str | None = None
    classes: tuple[str, ...] = ()


_SPLIT = "(train|val|trainval|test)"
BENCHMARKS = {
    "aitod": Benchmark(
        "aitod", "https://github.com/jwwangchn/AI-TOD", rf"(aitod|small)_{_SPLIT}_v1(_1\.0)?\.json"
    ),
    "aitodv2": Benchmark(
        "aitod",
        "https://github.com/Chasel-Tsui/mmdet-aitod",
        rf"(aitodv2_{_SPLIT}|small_{_SPLIT}_v2_[12]\.0)\.json",
    ),
    "levirship": Benchmark(
        "levir-ship", "https://github.com/WindVChen/LEVIR-Ship", classes=("ship",)
    ),
    "usod": Benchmark("usod", "https://github.com/yemu1138178251/FFCA-YOLO", classes=("vehicle",)),
}


def datasets_folder() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS") or "datasets").expanduser().absolute()


def find_benchmark(name: str) -> Benchmark | None:
    return BENCHMARKS.get(_plain(name).removesuffix("v1"))


def names_a_benchmark(source: str) -> bool:
    """By its name alone. A path leads to the user's own set, whatever its folder is called."""
    is_path = Path(source).exists() and Path.cwd() != datasets_folder()
    return find_benchmark(source) is not None and not is_path


def benchmark_folder(benchmark: Benchmark) -> Path:
    for folder in sorted(datasets_folder().glob("*")):
        if folder.is_dir() and _plain(folder.name) == _plain(benchmark.folder):
            return folder
    raise missing(benchmark, datasets_folder() / benchmark.folder)


def missing(benchmark: Benchmark, expected: Path | str) -> SpeckDetError:
    return SpeckDetError(
        f"Expected {expected}, which is not there. Get the data from {benchmark.address}, or point "
        "DETECTRON2_DATASETS at the folder that holds it."
    )


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
