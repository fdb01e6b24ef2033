"""What the server and the page say to each other. Places are in a scene's pixels, and a class is
its number.
"""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import shapely

from speckdet.imagery.scene import Window
from speckdet.prediction.formats import OUTPUT_FORMATS
from speckdet.review.review import Review
from speckdet.review.teaching import coach
from speckdet.review.window import ReviewWindow
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import Kind
from speckdet.visualization.drawing import class_colour

#: How far a window's picture reaches beyond it, in its own sides. That fills a wide screen.
_MARGIN = 0.75
BINARY = "application/octet-stream"

Index = Annotated[int, msgspec.Meta(ge=0)]
Json = dict[str, Any]


class Place(msgspec.Struct):
    x: float
    y: float


class Visit(msgspec.Struct):
    visit: Index


class Next(Visit):
    purpose: Literal["count", "teach"] = "count"


class Objects(msgspec.Struct):
    classes: list[str] | None = None
    shape: Kind | None = None
    #: In the px of that scene.
    size: float | None = None
    scene: Index = 0


class Aim(msgspec.Struct):
    goal: coach.Goal


class Goal(Visit):
    precision: Annotated[float, msgspec.Meta(gt=0, le=1)]


class Contrast(msgspec.Struct):
    contrast: bool = False


class Revision(msgspec.Struct):
    revision: int


class Correction(Revision):
    geometry: list[list[float]]
    names: list[str]


class Thresholds(msgspec.Struct):
    #: None stands for the model's own.
    thresholds: dict[str, float] | None


class Formats(msgspec.Struct):
    formats: list[str]


def describe_review(review: Review) -> Json:
    """What changes only when a model has searched all the ground."""
    all_maps = all(scene.view.scene.ground for scene in review.scenes)
    return {
        "folder": str(review.folder.absolute()),
        "model": review.model_name,
        "shape": review.shape,
        "classes": [
            {"name": name, "colour": class_colour(number)}
            for number, name in enumerate(review.classes)
        ],
        "lowestScore": review.lowest_score,
        "formats": [
            name for name, kind in OUTPUT_FORMATS.items() if all_maps or not kind.needs_map
        ],
        "visits": review.visits,
        "scenes": [
            {"name": scene.name, "width": scene.width, "height": scene.height, "visit": scene.visit}
            for scene in review.scenes
        ],
    }


def describe_state(review: Review) -> Json:
    progress = review.progress()
    return {
        "ready": progress.ready,
        "share": progress.share,
        "error": progress.error,
        "version": progress.version,
        "thresholds": review.thresholds,
        "frozen": review.frozen,
        "teaching": review.teaching()._asdict(),
        "trainer": {**review.coach.activity._asdict(), "obstacle": review.coach.obstacle},
    }


def describe_window(review: Review, window: ReviewWindow) -> Json:
    picture = picture_around(review, window)
    return {
        "id": window.id,
        "revision": window.revision,
        "scene": window.scene,
        "state": window.state,
        "purpose": window.purpose,
        "bounds": window.bounds,
        "picture": picture.bounds,
        "area": rings(window.area),
        "objectSide": window.object_side,
        "objects": describe_objects(window.proposals if window.labels is None else window.labels),
        "neighbours": describe_objects(review.around(window, _margin(window))),
    }


def describe_objects(objects: Detections) -> list[Json]:
    rows = zip(objects.geometry.tolist(), objects.classes.tolist())
    return [{"row": row, "class": number} for row, number in rows]


def describe_zone(name: str, area: shapely.Geometry) -> Json:
    return {"name": name, "rings": rings(area), "label": area.representative_point().coords[0]}


def pack_objects(objects: Detections) -> np.ndarray:
    """Rows of float32: the geometry, the score and the class. As JSON they would be too slow."""
    columns = [objects.geometry, objects.scores[:, None], objects.classes[:, None]]
    return np.hstack(columns, dtype="<f4")


def rings(area: shapely.Geometry | None) -> list[list[list[float]]] | None:
    """Outlines and holes alike, for filling by the even-odd rule."""
    if area is None:
        return None
    outlines = shapely.get_rings(shapely.get_parts(area))
    return [shapely.get_coordinates(outline).round(2).tolist() for outline in outlines]


def picture_around(review: Review, window: ReviewWindow) -> Window:
    scene = review.scenes[window.scene]
    x0, y0, x1, y1 = window.bounds
    return Window(x0, y0, x1 - x0, y1 - y0).grown(_margin(window), scene.width, scene.height)


def _margin(window: ReviewWindow) -> int:
    x0, y0, x1, y1 = window.bounds
    return round(_MARGIN * max(x1 - x0, y1 - y0, 8 * window.object_side))
