"""Label Studio's JSON and JSON-MIN: a list of tasks, with shapes in percent of the image."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from speckdet.data.formats.fields import class_text, numbers, turned
from speckdet.data.formats.label_file import Annotation, Hints, ImageEntry, LabelFile
from speckdet.errors import SpeckDetError
from speckdet.files import read_document, read_json
from speckdet.imagery.io.drivers import IMAGE_SUFFIXES

_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "keypointlabels", "labels")
Task = dict[str, Any]


def recognises(path: Path) -> bool:
    content = read_document(path)
    return b'"original_width"' in content and content.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"["


def read(path: Path, hints: Hints) -> LabelFile:
    rows = read_json(path)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise SpeckDetError(f"{path}: Label Studio exports a list of tasks. Export it as JSON.")
    file = LabelFile(path, class_names=hints.class_names)
    shapes_by_task = []
    for where, task in _tasks(rows).items():
        with _reported(file, where):
            shapes_by_task.append((where, task, _shapes(task)))
    drawn_on = {str(s.get("to_name")) for _, _, shapes in shapes_by_task for s in shapes or ()}
    for where, task, shapes in shapes_by_task:
        with _reported(file, where):
            names = _image_names(task["data"], drawn_on)
            images = {k: ImageEntry(name=names[k], labelled=shapes is not None) for k in names}
            for position, shape in enumerate(shapes or (), start=1):
                with _reported(file, f"{where}, shape {position}") as place:
                    image = images[shape["to_name"] if len(images) > 1 else next(iter(images))]
                    width, height = numbers([shape["original_width"], shape["original_height"]])
                    image.size = width, height
                    image.annotations.append(_annotation(shape, width, height, place))
            file.images += images.values()
    return file


@contextmanager
def _reported(file: LabelFile, where: str) -> Iterator[str]:
    try:
        yield where
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        file.report("bad-object", f"it lacks a part ({error}). Export it again.", where)
    except ValueError as error:
        file.report("bad-object", str(error), where)


def _tasks(rows: list[Task]) -> dict[str, Task]:
    """In the form of the full JSON, by their places in the file.

    JSON-MIN has a row for each annotation of a task, and a bare row for a task that has none.
    """
    tasks: dict[str, Task] = {}
    places: dict[str, str] = {}
    for number, row in enumerate(rows, start=1):
        where = f"task {number}"
        if "data" in row:
            tasks[where] = row
            continue
        where = places.setdefault(repr((row.get("id"), _images_in(row))), where)
        task = tasks.setdefault(where, {"data": row, "annotations": []})
        lists = (value for value in row.values() if isinstance(value, list))
        shapes = [s for items in lists for s in items if isinstance(s, dict) and _is_shape(s)]
        if shapes or row.get("annotation_id") or row.get("annotator"):
            task["annotations"].append(row | {"id": row.get("annotation_id"), "result": shapes})
    return tasks


def _images_in(data: dict[str, Any]) -> dict[str, str]:
    """By their fields. A name is only ever looked for among the set's own files."""
    names = {
        key: unquote(re.sub(r"^.*\?d=|\?.*$", "", value))
        for key, value in data.items()
        if isinstance(value, str)
    }
    return {key: name for key, name in names.items() if Path(name).suffix.lower() in IMAGE_SUFFIXES}


def _image_names(data: dict[str, Any], drawn_on: set[str]) -> dict[str, str]:
    """The task's images that are labelled. `drawn_on` has every `to_name` in the file."""
    names = _images_in(data)
    if not names:
        raise ValueError("it names no image. Export it with its data.")
    if drawn_on and drawn_on <= names.keys():
        return {key: name for key, name in names.items() if key in drawn_on}
    key, name = next(iter(names.items()))
    # Another field may only repeat the file's name, without the tag that an upload gets.
    first = Path(name).name
    for other in (Path(other).name for other in names.values()):
        if not (first.endswith(other) or other.endswith(first)):
            raise ValueError(
                f"it has several images, {first} and {other}, and its shapes don't say which they "
                "are on. Export it as JSON, with each <Image> tag named as its field."
            )
    return {key: name}


def _shapes(task: Task) -> list[dict[str, Any]] | None:
    """Of the latest annotation that was not skipped. None if there is none."""
    done = [each for each in task.get("annotations") or [] if not each.get("was_cancelled")]
    if not done:
        return None
    # A region may come as several results with one id, such as its shape and its label.
    regions: dict[Any, dict[str, Any]] = {}
    for position, result in enumerate(max(reversed(done), key=_precedence)["result"]):
        regions.setdefault(result.get("id", position), {}).update(result | result.get("value", {}))
    return [region for region in regions.values() if _is_shape(region)]


def _precedence(annotation: dict[str, Any]) -> tuple[bool, str, str]:
    time = annotation.get("updated_at") or annotation.get("created_at") or ""
    return bool(annotation.get("ground_truth")), str(time), str(annotation.get("id")).zfill(20)


def _is_shape(result: dict[str, Any]) -> bool:
    return "original_width" in result


def _annotation(shape: dict[str, Any], width: float, height: float, where: str) -> Annotation:
    name = next((class_text(shape[key][0]) for key in _LABEL_KEYS if shape.get(key)), None)
    if name is None:
        raise ValueError("it is no labelled rectangle, polygon, ellipse or point. Draw it as one.")

    def pixels(*percent: Any) -> list[float]:
        return [round(v * (width, height)[i % 2] / 100, 4) for i, v in enumerate(numbers(percent))]

    if "points" in shape:
        return Annotation(
            pixels(*(v for point in shape["points"] for v in point[:2])), name, False, where
        )
    if not {"radiusX", "height"} & shape.keys():
        return Annotation(pixels(shape["x"], shape["y"]), name, False, where)
    (degrees,) = numbers([shape.get("rotation") or 0])
    if "radiusX" in shape:
        x, y, across, down = pixels(shape["x"], shape["y"], shape["radiusX"], shape["radiusY"])
        outline = turned((x - across, y - down, x + across, y + down), degrees)
    else:
        x, y, across, down = pixels(shape["x"], shape["y"], shape["width"], shape["height"])
        outline = turned((x, y, x + across, y + down), degrees, (x, y))
    return Annotation(outline, name, False, where, oriented=degrees % 90 > 0)
