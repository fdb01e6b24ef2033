"""COCO's matching of detections to objects, by a compiled library."""

from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np
from ultrafast_pycocotools import COCO, COCOeval

from speckdet.structures.detections import Detections
from speckdet.structures.labels import ANY_CLASS, Labels
from speckdet.structures.sizes import AREA_RANGES

#: Per image and class.
DETECTION_LIMITS = (1, 100, 1500)


@dataclass(frozen=True)
class Matches:
    """
    T: the 10 IoU thresholds. R: 101 recalls. K: classes. A: all sizes, then each size class.
    M: the detection limits. D and G: the detections and boxes of all images, in the order given.

    Attributes:
        precision: (T, R, K, A, M), and recall: (T, K, A, M); NaN where there is no object.
        counted: (D,) whether a detection counts at IoU 0.5: within the limit, and not ignored.
        partner: (D,) the index among G of the object that it hits, or -1.
        iou: (D,) with that object, or 0.
    """

    precision: np.ndarray
    recall: np.ndarray
    counted: np.ndarray
    partner: np.ndarray
    iou: np.ndarray


def match(truth: Sequence[Labels], found: Sequence[Detections], num_classes: int) -> Matches:
    """Every id is a position, counted from 1, so the ids in users' files play no part."""
    annotations, rows = _annotations(truth, num_classes)
    images = [{"id": number} for number in range(1, len(truth) + 1)]
    categories = [{"id": number} for number in range(1, num_classes + 1)]
    objects = COCO(
        {"images": images, "annotations": annotations, "categories": categories}, verbose=False
    )
    everything = Detections.join(found)
    owners = np.repeat(np.arange(1, len(found) + 1), [len(part) for part in found])
    results = np.column_stack([owners, everything.xywh, everything.scores, everything.classes + 1])
    with redirect_stdout(None):  # It prints its progress through an array.
        detections = objects.loadRes(results if len(results) else [])
    evaluation = COCOeval(objects, detections, "bbox", print_function=lambda _: None)
    evaluation.params.maxDets = list(DETECTION_LIMITS)
    evaluation.params.areaRng = [[0, 1e10], *map(list, AREA_RANGES.values())]
    evaluation.params.areaRngLbl = ["all", *AREA_RANGES]
    evaluation.evaluate()
    evaluation.accumulate()
    verdicts, _ = evaluation.per_instance(0.5, "all", DETECTION_LIMITS[-1])

    counted, partner = np.zeros(len(results), bool), np.full(len(results), -1)
    iou = np.zeros(len(results))
    counts = ~verdicts["ignore"].astype(bool)
    hits = counts & (verdicts["gt_id"] > 0)
    counted[verdicts["dt_id"][counts] - 1] = True
    partner[verdicts["dt_id"][hits] - 1] = rows[verdicts["gt_id"][hits] - 1]
    iou[verdicts["dt_id"][hits] - 1] = np.minimum(verdicts["iou"][hits], 1)
    precision, recall = (np.asarray(evaluation.eval[key]) for key in ("precision", "recall"))
    precision, recall = (np.where(table < 0, np.nan, table) for table in (precision, recall))
    return Matches(precision, recall, counted, partner, iou)


def _annotations(truth: Sequence[Labels], num_classes: int) -> tuple[list[dict], np.ndarray]:
    """COCO annotations, and for each the box that it came from."""
    annotations: list[dict] = []
    rows, row = [], 0
    for image, labels in enumerate(truth, start=1):
        columns = labels.classes.tolist(), labels.ignored.tolist(), labels.stated_areas.tolist()
        for box, category, ignored, area in zip(labels.xywh.tolist(), *columns):
            for each in range(num_classes) if category == ANY_CLASS else [category]:
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": image,
                        "category_id": each + 1,
                        "bbox": box,
                        "area": area,
                        "iscrowd": int(ignored),
                    }
                )
                rows.append(row)
            row += 1
    return annotations, np.array(rows, np.int64)
