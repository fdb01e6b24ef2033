"""From what a user gives as the data to its files."""

import os
import re
from pathlib import Path

from speckdet.data.discovery import benchmarks
from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.discovery.label_files import format_of, formats_for, label_files
from speckdet.data.discovery.masks import are_masks
from speckdet.data.discovery.set_descriptions import index_folder, index_yaml
from speckdet.errors import SpeckDetError, did_you_mean


def find_data(source: str) -> tuple[FileIndex, dict[str, list[Path]]]:
    """The set's files, and among them the label files of each format."""
    path = Path(os.path.normpath(Path(source).expanduser().absolute()))
    if not path.exists():
        if benchmark := benchmarks.find_benchmark(source):
            return _find_benchmark(benchmark)
        home = benchmarks.datasets_folder()
        if not (home / source).exists():
            names = [*benchmarks.BENCHMARKS, *(p.name for p in home.glob("*"))]
            raise SpeckDetError(
                f"No data at {path}, or under DETECTRON2_DATASETS ({home})."
                f"{did_you_mean(source, names) or ' Check the path.'}"
            )
        path = home / source

    suffix = path.suffix.lower()
    if path.is_dir():
        return _find_in_folder(path)
    if suffix in (".yaml", ".yml"):
        index = index_yaml(path)
        return index, label_files(index, index.files)
    if not (candidates := formats_for(suffix, per_image=False)):
        raise SpeckDetError(
            f"{path} is not a data set. Pass its folder, a data.yaml, or one label file "
            "for all its images."
        )
    index = FileIndex(path.parent)
    if not index.images:
        index = FileIndex(path.parent.parent)
    return index, {format_of(path, candidates) or candidates[-1]: [path]}


def _find_in_folder(folder: Path) -> tuple[FileIndex, dict[str, list[Path]]]:
    """A folder of labels alone stands for the set that it lies in, with only those labels."""
    index = index_folder(folder)
    if index.images or not label_files(index, index.files):
        return index, label_files(index, index.files)
    for root in folder.parents[:2]:
        if root in (Path.home(), root.parent):  # Far too much to search.
            break
        index = index_folder(root)
        if index.images and not are_masks(index.images, index.scene):
            break
    return index, label_files(index, [path for path in index.files if folder in path.parents])


def _find_benchmark(benchmark: benchmarks.Benchmark) -> tuple[FileIndex, dict[str, list[Path]]]:
    folder = benchmarks.benchmark_folder(benchmark)
    if benchmark.coco_files:
        index = FileIndex(folder)
        files = [p for p in index.files if re.fullmatch(benchmark.coco_files, p.name, re.I)]
        if not files:
            raise benchmarks.missing(
                benchmark, f"this version's labels in {folder / 'annotations'}"
            )
        # Downloads overlap, with the same labels under two names.
        return index, {"coco": list({index.split_of_labels(p): p for p in files}.values())}
    index = index_folder(folder)
    index.class_names = list(benchmark.classes)
    found = label_files(index, index.files)
    return index, {"yolo": found["yolo"]} if "yolo" in found else found
