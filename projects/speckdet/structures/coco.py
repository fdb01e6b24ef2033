"""Shapes and detections as COCO's rows."""

from collections.abc import Sequence
from typing import Any

from speckdet.structures.detections import Detections
from speckdet.structures.shapes import Shapes


def coco_shapes(shapes: Shapes) -> list[dict[str, Any]]:
    """Beside its `bbox`, an oriented box has its corners as a polygon, and a point a keypoint."""
    rows: list[dict[str, Any]] = [{"bbox": box} for box in shapes.xywh.tolist()]
    if shapes.kind == "oriented":
        for row, corners in zip(rows, shapes.corners.round(6).reshape(-1, 1, 8).tolist()):
            row |= {"segmentation": corners, "oriented": True}
    elif shapes.kind == "point":
        for row, centre in zip(rows, shapes.centres.tolist()):
            row["keypoints"] = [*centre, 2]
    return rows


def coco_results(
    found: Detections, image_id: int | str, category_ids: Sequence[int | str]
) -> list[dict[str, Any]]:
    return [
        {"image_id": image_id, "category_id": category_ids[k], **shape, "score": value}
        for k, shape, value in zip(
            found.classes.tolist(), coco_shapes(found), found.scores.tolist()
        )
    ]
