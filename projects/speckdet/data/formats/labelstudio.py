"""Label Studio's JSON and JSON-MIN: a list of tasks, with shapes in percent of the image."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from speckdet.data.formats.fields import class_text, numbers, turned
from speckdet.data.formats.label_file import Annotation, Hints, ImageEntry, LabelFile
from speckdet.errors import SpeckDetError
from speckdet.files import read_for_search, read_json
from speckdet.imagery.io.drivers import IMAGE_SUFFIXES

_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "keypointlabels", "labels")


def recognises(path: Path) -> bool:
    content = read_for_search(path)
    return (
        b'"original_width"' in content
        and content.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")[:1] == b"["
    )


def read(path: Path, hints: Hints) -> LabelFile:
    tasks = read_json(path)
    file = LabelFile(path, class_names=hints.class_names)
    if not isinstance(tasks, list):
        raise SpeckDetError(f"{path}: Label Studio exports a list of tasks. Export it as JSON.")
    for number, task in enumerate(tasks, start=1):
        where = f"task {number}"
        try:
            image = ImageEntry(name=_image_name(task))
            results = _results(task)
            image.labelled = results is not None
            for position, result in enumerate(_shapes(results or []), start=1):
                where = f"task {number}, shape {position}"
                width, height = numbers([result["original_width"], result["original_height"]])
                image.size = width, height
                image.annotations.append(_annotation(result, width, height, where))
            file.images.append(image)
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            file.report("bad-object", f"it lacks a part ({error}). Export it again.", where)
        except ValueError as error:
            file.report("bad-object", str(error), where)
    return file


def _image_name(task: dict[str, Any]) -> str:
    """It is only ever looked for among the set's own files."""
    for value in task.get("data", task).values():
        name = unquote(re.sub(r"^.*\?d=|\?.*$", "", value)) if isinstance(value, str) else ""
        if Path(name).suffix.lower() in IMAGE_SUFFIXES:
            return name
    raise ValueError("it names no image. Export it with its data.")


def _results(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Of the latest annotation that was not skipped. None if there is none."""
    if "data" not in task:  # JSON-MIN
        lists = (value for value in task.values() if isinstance(value, list))
        return [item for items in lists for item in items if isinstance(item, dict)]
    done = [each for each in task.get("annotations") or [] if not each.get("was_cancelled")]
    if not done:
        return None
    latest = max(
        reversed(done),
        key=lambda each: (bool(each.get("ground_truth")), str(each.get("updated_at"))),
    )
    return [{**result, **result.get("value", {})} for result in latest["result"]]


def _shapes(results: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A region may come as several results with one id, such as its shape and its label."""
    regions: dict[Any, dict[str, Any]] = {}
    for position, result in enumerate(results):
        regions.setdefault(result.get("id", position), {}).update(result)
    return (region for region in regions.values() if "original_width" in region)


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
