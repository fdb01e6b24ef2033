"""COCO results files: writing ours, and scoring anyone's."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from speckdet.data.classes import Classes
from speckdet.data.formats import coco
from speckdet.data.formats.coco import id_key
from speckdet.data.formats.label_file import Hints
from speckdet.data.problems import raise_errors
from speckdet.errors import SpeckDetError
from speckdet.evaluation.scoring import Evaluation, score
from speckdet.files import MAX_DOCUMENT_BYTES, read_bytes
from speckdet.structures.detections import Detections

_SHAPE = "Each result needs an image_id, a category_id, a bbox [x, y, width, height] and a score."


class _Result(msgspec.Struct, gc=False):
    """Decoded straight into this, a million results take a fifth of the time and memory."""

    image_id: int | float | str
    category_id: int | float | str
    bbox: tuple[float, float, float, float]
    score: float


class _Document(msgspec.Struct):
    annotations: list[_Result]


def coco_results(
    found: Detections, image_id: int | str, category_ids: Sequence[int | str]
) -> list[dict[str, Any]]:
    boxes = found.xywh.tolist()
    return [
        {"image_id": image_id, "category_id": category_ids[k], "bbox": box, "score": value}
        for k, box, value in zip(found.classes.tolist(), boxes, found.scores.tolist())
    ]


def score_files(truth_path: Path, results_path: Path) -> Evaluation:
    truth = coco.read(truth_path, Hints())
    raise_errors(truth.problems, truth_path)
    classes = Classes.of([truth], truth.images)
    if not truth.images or not classes.names:
        raise SpeckDetError(f"{truth_path} has no images or no categories. Pass the full labels.")
    images = {id_key(image.id): number for number, image in enumerate(truth.images)}
    categories = {id_key(id_): classes.numbers.get(name, -1) for id_, name in truth.category_ids}
    found = _read_results(results_path, truth_path, images, categories)
    return score([classes.labels(image) for image in truth.images], found, classes.names)


def _decoded(path: Path) -> list[_Result]:
    content = read_bytes(path, MAX_DOCUMENT_BYTES)
    try:
        text = content.decode(json.detect_encoding(content))
        decoded = msgspec.json.decode(text, type=list[_Result] | _Document, strict=False)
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
    path: Path, truth: Path, images: Mapping[int | str, int], categories: Mapping[int | str, int]
) -> list[Detections]:
    results = _decoded(path)
    table = np.empty((len(results), 7))
    for column, (field, known, name) in enumerate(
        [("image_id", images, "image"), ("category_id", categories, "category")]
    ):
        ids = list(map(attrgetter(field), results))
        numbers = {own: known.get(id_key(own)) for own in set(ids)}
        if unknown := [own for own, number in numbers.items() if number is None]:
            row = min(map(ids.index, unknown[:100]))
            raise SpeckDetError(
                f"{path}, result {row + 1}: {truth} has no {name} with the id {id_key(ids[row])}. "
                "Use that file's ids, and check that both files are for the same split."
            )
        table[:, column] = np.fromiter(map(numbers.get, ids), float, len(ids))
    boxes = chain.from_iterable(map(attrgetter("bbox"), results))
    table[:, 2:6] = np.fromiter(boxes, float, 4 * len(results)).reshape(-1, 4)
    table[:, 6] = np.fromiter(map(attrgetter("score"), results), float, len(results))
    if (broken := ~np.isfinite(table).all(axis=1)).any():
        raise SpeckDetError(
            f"{path}, result {broken.argmax() + 1}: a number is not finite. {_SHAPE}"
        )
    table = table[table[:, 1] >= 0]  # A category that is only a parent is no class.
    table = table[np.argsort(table[:, 0], kind="stable")]
    parts = np.split(table, np.searchsorted(table[:, 0], np.arange(1, len(images))))
    return [Detections.from_xywh(p[:, 2:6], scores=p[:, 6], classes=p[:, 1]) for p in parts]
