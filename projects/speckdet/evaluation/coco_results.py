"""Scoring anyone's COCO results file."""

import gc
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec
import numpy as np

from speckdet.data.checks.shape_choice import choose_shape
from speckdet.data.classes import Classes
from speckdet.data.formats import coco
from speckdet.data.formats.coco import id_key
from speckdet.data.formats.label_file import Hints, ImageEntry
from speckdet.data.options import LabelOptions
from speckdet.data.problems import raise_errors
from speckdet.errors import SpeckDetError
from speckdet.evaluation.scoring import Evaluation, score
from speckdet.files import MAX_DOCUMENT_BYTES, read_bytes
from speckdet.structures.detections import Detections
from speckdet.structures.groups import stable_order
from speckdet.structures.kinds import MATCH_DISTANCE, Kind
from speckdet.structures.shapes import Shapes

_SHAPE = "Each result needs an image_id, a category_id, a bbox [x, y, width, height] and a score."


class _Result(msgspec.Struct, gc=False):
    """Decoded straight into this, a million results take a fifth of the time and memory."""

    image_id: int | float | str
    category_id: int | float | str
    bbox: tuple[float, float, float, float]
    score: float


class _Shaped(_Result, gc=False):
    """Its bbox may also be Detectron2's rotated box."""

    bbox: Annotated[list[float], msgspec.Meta(min_length=4, max_length=5)]  # type: ignore[assignment]
    segmentation: Any = None
    keypoints: list[float] | None = None


R = TypeVar("R")


class _Document(msgspec.Struct, Generic[R]):
    annotations: list[R]


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The labels are a million small objects with no cycles, which Python would search often."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collecting()
def score_files(
    truth_path: Path, results_path: Path, options: LabelOptions | None = None
) -> Evaluation:
    truth = coco.read(truth_path, Hints())
    options = options or LabelOptions()
    shape = choose_shape([(truth_path, image) for image in truth.images], options, truth.problems)
    raise_errors(truth.problems, truth_path)
    classes = Classes.of([truth], truth.images)
    if not truth.images or not classes.names:
        raise SpeckDetError(f"{truth_path} has no images or no categories. Pass the full labels.")
    images = {id_key(image.id): number for number, image in enumerate(truth.images)}
    categories = {id_key(id_): classes.numbers.get(name, -1) for id_, name in truth.category_ids}
    found = _read_results(results_path, truth_path, images, categories, shape)
    labels = [classes.labels(image, shape) for image in truth.images]
    return score(labels, found, classes.names, options.match_distance or MATCH_DISTANCE)


def _decoded(path: Path, kind: Any) -> list[Any]:
    content = read_bytes(path, MAX_DOCUMENT_BYTES)
    try:
        text = content.decode("utf-8-sig")
        decoded = msgspec.json.decode(text, type=list[kind] | _Document[kind], strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at ")
        if row := re.search(r"\[(\d+)\]", place):
            raise SpeckDetError(f"{path}, result {int(row[1]) + 1}: {cause}. {_SHAPE}") from error
        raise SpeckDetError(f"{path} is not a list of COCO results. {_SHAPE}") from error
    except (ValueError, RecursionError) as error:
        if odd := re.search(rb"[:,\[]\s*-?(NaN|Infinity)", content):  # Python writes these.
            number = content.count(b"}", 0, odd.start()) + 1
            raise SpeckDetError(
                f"{path}, result {number}: a number is not finite. {_SHAPE}"
            ) from error
        raise SpeckDetError(
            f"{path}: not valid JSON ({error}). Export it again, as UTF-8."
        ) from error
    return decoded if isinstance(decoded, list) else decoded.annotations


def _read_results(
    path: Path,
    truth: Path,
    images: Mapping[int | str, int],
    categories: Mapping[int | str, int],
    shape: Kind,
) -> list[Detections]:
    results = _decoded(path, _Result if shape == "box" else _Shaped)
    numbered = np.empty((2, len(results)), int)
    for column, (field, known, name) in enumerate(
        [("image_id", images, "image"), ("category_id", categories, "category")]
    ):
        ids = list(map(attrgetter(field), results))
        numbers = {id_: known.get(id_key(id_)) for id_ in set(ids)}
        if unknown := [id_ for id_, number in numbers.items() if number is None]:
            row = min(map(ids.index, unknown[:100]))
            raise SpeckDetError(
                f"{path}, result {row + 1}: {truth} has no {name} with the id {id_key(ids[row])}. "
                "Use that file's ids, and check that both files are for the same split."
            )
        numbered[column] = np.fromiter(map(numbers.get, ids), int, len(ids))
    scores = np.fromiter(map(attrgetter("score"), results), float, len(results))
    rows = _geometry(results, shape, path)
    if (broken := ~(np.isfinite(rows).all(axis=1) & np.isfinite(scores))).any():
        raise SpeckDetError(
            f"{path}, result {broken.argmax() + 1}: a number is not finite. {_SHAPE}"
        )
    del results
    owners, classes = numbered
    order = np.flatnonzero(classes >= 0)  # A category that is only a parent is no class.
    order = order[stable_order(owners[order])]
    found = Detections(rows, scores, classes)[order]
    bounds = np.searchsorted(owners[order], np.arange(len(images) + 1)).tolist()
    return [found[start:end] for start, end in pairwise(bounds)]


def _geometry(results: list[Any], shape: Kind, path: Path) -> np.ndarray:
    if shape == "box":
        boxes = chain.from_iterable(map(attrgetter("bbox"), results))
        return Shapes.from_xywh(np.fromiter(boxes, float, 4 * len(results))).boxes
    entry = ImageEntry()  # Their polygons and keypoints are read as a label's are.
    for number, result in enumerate(results, start=1):
        try:
            entry.annotations.append(coco.annotation(msgspec.structs.asdict(result), "", ""))
        except ValueError as error:
            raise SpeckDetError(f"{path}, result {number}: {error}") from error
    return Classes([""], {"": 0}).labels(entry, shape).geometry
