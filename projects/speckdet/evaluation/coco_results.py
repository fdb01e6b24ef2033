"""COCO results files: writing ours, and scoring anyone's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from speckdet.data.classes import Classes
from speckdet.data.formats import coco
from speckdet.data.formats.coco import id_key
from speckdet.data.formats.fields import numbers
from speckdet.data.formats.label_file import Hints
from speckdet.data.problems import raise_errors
from speckdet.errors import SpeckDetError
from speckdet.evaluation.scoring import Evaluation, score
from speckdet.files import read_json
from speckdet.structures.detections import Detections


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


def _read_results(
    path: Path, truth: Path, images: Mapping[int | str, int], categories: Mapping[int | str, int]
) -> list[Detections]:
    entries = read_json(path)
    if isinstance(entries, dict):
        entries = entries.get("annotations")
    shape = (
        "Each result needs an image_id, a category_id, a bbox [x, y, width, height] and a score."
    )
    if not isinstance(entries, list):
        raise SpeckDetError(f"{path} is not a list of COCO results. {shape}")

    table = np.empty((len(entries), 7))
    for row, entry in enumerate(entries):
        try:
            image, category = id_key(entry["image_id"]), id_key(entry["category_id"])
            x, y, width, height, value = numbers([*entry["bbox"], entry["score"]])
        except (KeyError, TypeError, ValueError) as error:
            raise SpeckDetError(f"{path}, result {row + 1}: {str(entry)[:120]}. {shape}") from error
        for key, known, name in ((image, images, "image"), (category, categories, "category")):
            if key not in known:
                raise SpeckDetError(
                    f"{path}, result {row + 1}: {truth} has no {name} with the id {key}. Use that "
                    "file's ids, and check that both files are for the same split."
                )
        table[row] = images[image], categories[category], x, y, width, height, value

    table = table[table[:, 1] >= 0]  # A category that is only a parent is no class.
    table = table[np.argsort(table[:, 0], kind="stable")]
    parts = np.split(table, np.searchsorted(table[:, 0], np.arange(1, len(images))))
    return [Detections.from_xywh(p[:, 2:6], scores=p[:, 6], classes=p[:, 1]) for p in parts]
