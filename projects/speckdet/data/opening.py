"""From a source to a data set: find the files, read them, pair, split and check."""

from dataclasses import replace
from pathlib import Path

from speckdet.data.checks.samples import check
from speckdet.data.dataset import Dataset
from speckdet.data.discovery.benchmarks import names_a_benchmark
from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.discovery.review_record import is_review
from speckdet.data.discovery.review_set import ReviewSet
from speckdet.data.discovery.sources import find_data
from speckdet.data.formats import LABEL_FORMATS, reader
from speckdet.data.formats.area_files import is_area_name, read_areas
from speckdet.data.formats.label_file import Hints, LabelFile
from speckdet.data.formats.table_classes import name_objects
from speckdet.data.options import LabelOptions
from speckdet.data.pairing.by_name import pair
from speckdet.data.pairing.labelled_areas import take_areas, within_areas
from speckdet.data.pairing.unlabelled import settle_unlabelled
from speckdet.data.problems import Problems, raise_errors
from speckdet.data.splits.rules import assign_splits
from speckdet.errors import SpeckDetError
from speckdet.words import counted


def open_dataset(source: str | Path, options: LabelOptions | None = None) -> Dataset:
    """Read and check a folder, an annotation file, a data.yaml, or a benchmark by name."""
    options = options or LabelOptions()
    areas = read_areas(Path(options.aoi)) if options.aoi else []
    if is_review(folder := Path(source).expanduser().absolute()):
        review = ReviewSet(folder, areas)
        return check(
            {"train": review.records}, [review.file], review, "review", Problems(), options
        )
    index, found = find_data(str(source))
    if options.aoi:  # It may lie among the labels, under any name.
        found = _without_file(found, Path(options.aoi))
    format = _choose_format(index, found, options.format)
    kind = LABEL_FORMATS[format]
    problems = Problems(index.problems)
    paths = found[format]
    if kind.labels == "listed":  # The training file's classes come first.
        paths.sort(key=lambda path: index.split_of_labels(path) not in (None, "train"))
    hints = Hints(index.class_names, index.keypoints, options.class_field)
    files = [_read(path, format, hints) for path in paths]
    if format == "csv":
        name_objects(files, options.class_field)
    if any(file.layers for file in files):  # Such as a table of longitudes and latitudes.
        kind = LABEL_FORMATS["vector"]
    named_areas = take_areas(files, index)
    is_benchmark = names_a_benchmark(str(source))
    options = replace(options, ask=options.ask and not is_benchmark)
    records = pair(files, kind, index, options.class_field, problems)
    records = within_areas(records, [(None, areas)] if areas else named_areas, index, problems)
    splits = assign_splits(records, files, kind, index, problems)
    splits = settle_unlabelled(splits, index, options, problems)
    dataset = check(splits, files, index, format, problems, options)
    return replace(dataset, is_benchmark=is_benchmark)


def _choose_format(index: FileIndex, found: dict[str, list[Path]], choice: str | None) -> str:
    if choice is not None:
        if choice not in found:
            has = ", ".join(found) or "none"
            raise SpeckDetError(f"{index.root} has no {choice} labels. It has: {has}.")
        return choice
    if len(found) > 1 and all(map(reader("csv").holds_points, found.get("csv", ()))):
        # Beside other labels, a table of points is an index of the tiles.
        found = {name: paths for name, paths in found.items() if name != "csv"}
    primary = {name: paths for name, paths in found.items() if not LABEL_FORMATS[name].secondary}
    if len(primary) == 1 and _labels_most_images(*next(iter(primary.items())), index):
        found = primary
    if len(found) > 1:
        listed = "; ".join(f"{name} ({files[0]})" for name, files in found.items())
        raise SpeckDetError(
            f"{index.root} has labels in several formats: {listed}. Choose one with --format."
        )
    if not found:
        raise_errors([p for p in index.problems if p.kind == "unreadable-labels"], index.root)
    if not found and (tables := index.with_suffix(".csv", ".tsv")):
        reader("csv").read(tables[0], Hints())  # It says what the file lacks.
    if not found:
        raise SpeckDetError(
            f"{index.root} has {counted(len(index.images), 'image')} but no labels in a known "
            f"format ({', '.join(sorted(LABEL_FORMATS))}). Pass the folder that holds both images "
            "and labels."
        )
    return next(iter(found))


def _labels_most_images(format: str, paths: list[Path], index: FileIndex) -> bool:
    """Otherwise it is a stray, and no conversion of the set's other labels."""
    kind = LABEL_FORMATS[format]
    return kind.labels == "listed" or (kind.per_image and 4 * len(paths) > len(index.images))


def _without_file(found: dict[str, list[Path]], aoi: Path) -> dict[str, list[Path]]:
    """A GeoPackage stays if it also has other layers than its areas."""
    layers = _read(aoi, "vector", Hints()).layers
    if 0 < sum(is_area_name(layer.name) for layer in layers) < len(layers):
        return found
    others = {name: [p for p in paths if not p.samefile(aoi)] for name, paths in found.items()}
    return {name: paths for name, paths in others.items() if paths}


def _read(path: Path, format: str, hints: Hints) -> LabelFile:
    try:
        return reader(format).read(path, hints)
    except SpeckDetError as error:
        file = LabelFile(path)
        file.report("unreadable-labels", str(error))
        return file
