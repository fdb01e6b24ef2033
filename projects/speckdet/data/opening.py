"""Recognise how a data set is laid out, and read it."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from speckdet.data.checks import check
from speckdet.data.dataset import Dataset
from speckdet.data.discovery import benchmarks
from speckdet.data.discovery.file_index import LABEL_FOLDERS, FileIndex
from speckdet.data.discovery.set_descriptions import CLASS_FILES, tree_from_folder, tree_from_yaml
from speckdet.data.formats.coco import read_coco
from speckdet.data.formats.records import Reading
from speckdet.data.formats.text import read_text_labels, text_format
from speckdet.data.formats.voc import read_voc
from speckdet.data.split_rules import split_undivided
from speckdet.errors import SpeckDetError, did_you_mean
from speckdet.files import MAX_DOCUMENT_BYTES, read_bytes
from speckdet.format_names import LABEL_FORMATS

_VECTOR_SUFFIXES = (".geojson", ".gpkg", ".shp")


def open_dataset(source: str | Path, format: str | None = None) -> Dataset:
    """Read and check a folder, an annotation file, a data.yaml, or a benchmark by name."""
    tree, found = _find(str(source))
    if format is not None:
        if format not in found:
            has = ", ".join(found) or "none"
            raise SpeckDetError(f"{tree.root} has no {format} labels. It has: {has}.")
    elif len(found) > 1:
        listed = "; ".join(f"{name} ({files[0]})" for name, files in found.items())
        raise SpeckDetError(
            f"{tree.root} has labels in several formats: {listed}. Choose one with --format."
        )
    elif not found:
        raise SpeckDetError(
            f"{tree.root} has {len(tree.images)} image(s) but no labels in a known format "
            f"({', '.join(LABEL_FORMATS)}). Pass the folder that holds both images and labels."
        )
    format = format or next(iter(found))
    reading = _read(tree, found[format], format)
    reading.problems[:0] = tree.problems
    return check(reading, tree.root, format)


def _read(tree: FileIndex, files: list[Path], format: str) -> Reading:
    if format == "vector":
        # Imported late: it loads a second copy of GDAL, which other formats needn't wait for.
        from speckdet.data.formats.vector import read_vector

        return split_undivided(read_vector(tree, files), tree)
    if format == "coco":
        return split_undivided(read_coco(tree, files), tree)
    return read_voc(tree, files) if format == "voc" else read_text_labels(tree, files, format)


def _find(source: str) -> tuple[FileIndex, dict[str, list[Path]]]:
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
    if path.is_dir() or suffix in (".yaml", ".yml"):
        tree = tree_from_folder(path) if path.is_dir() else tree_from_yaml(path)
        return tree, _label_files(tree)
    if suffix not in (".json", *_VECTOR_SUFFIXES):
        raise SpeckDetError(
            f"{path} is not a data set. Pass its folder, a data.yaml, a COCO .json or a "
            "vector file."
        )
    tree = FileIndex(path.parent)
    if not tree.images:
        tree = FileIndex(path.parent.parent)
    return tree, {(_json_format(path) or "coco") if suffix == ".json" else "vector": [path]}


def _find_benchmark(benchmark: benchmarks.Benchmark) -> tuple[FileIndex, dict[str, list[Path]]]:
    folder = benchmarks.benchmark_folder(benchmark)
    if benchmark.coco_files:
        tree = FileIndex(folder)
        files = [p for p in tree.files if re.fullmatch(benchmark.coco_files, p.name, re.I)]
        if not files:
            raise benchmarks.missing(
                benchmark, f"this version's labels in {folder / 'annotations'}"
            )
        # Downloads overlap, with the same labels under two names.
        return tree, {"coco": list({tree.split_of(p, by_name=True): p for p in files}.values())}
    tree = tree_from_folder(folder)
    tree.class_names = list(benchmark.classes)
    found = _label_files(tree)
    return tree, {"yolo": found["yolo"]} if "yolo" in found else found


def _label_files(tree: FileIndex) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in tree.with_suffix(".json"):
        if format := _json_format(path):
            found[format].append(path)
    found["vector"] += tree.with_suffix(*_VECTOR_SUFFIXES)

    by_folder = defaultdict(list)
    for path in tree.with_suffix(".xml", ".txt"):
        if path.name.lower() not in CLASS_FILES and not path.name.lower().endswith(".aux.xml"):
            by_folder[path.parent, path.suffix.lower()].append(path)
    undecided = []
    for (folder, suffix), paths in by_folder.items():
        look = text_format if suffix == ".txt" else _xml_format
        named = {path for path in paths if tree.find_image(path.name, None, path)}
        # A file without its image still counts if it holds labels: the image is then missing.
        paths = [path for path in paths if path in named or look(path)]
        looks = Counter(filter(None, map(look, paths[:: len(paths) // 50 + 1])))
        looks = looks or Counter(filter(None, map(look, paths)))
        if looks:
            found[looks.most_common(1)[0][0]] += paths
        elif suffix == ".txt":
            undecided += paths
        elif LABEL_FOLDERS & {folder.name.lower(), folder.parent.name.lower()}:
            found["voc"] += paths

    # Text files that are all empty or all malformed are read as the others are, or as YOLO.
    text = next((name for name in ("yolo", "dota", "visdrone") if found[name]), None)
    if text or not any(found.values()):
        found[text or "yolo"] += undecided
    return {format: files for format, files in found.items() if files}


def _json_format(path: Path) -> str | None:
    # NUL bytes go so that the keys show in UTF-16 too, which the JSON parser accepts.
    content = read_bytes(path, MAX_DOCUMENT_BYTES).replace(b"\0", b"")
    if b'"FeatureCollection"' in content:
        return "vector"
    keys = sum(key in content for key in (b'"images"', b'"annotations"', b'"categories"'))
    # One key is enough where labels belong: the file may be cut short, which must be reported.
    expected = path.parent.name.lower() in LABEL_FOLDERS or b'"file_name"' in content
    return "coco" if keys >= 2 or (expected and (keys or not content.strip())) else None


def _xml_format(path: Path) -> str | None:
    return "voc" if b"<annotation" in read_bytes(path).replace(b"\0", b"").lower() else None
