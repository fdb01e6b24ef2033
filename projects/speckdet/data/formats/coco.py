"""COCO JSON."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from speckdet.data.discovery.file_index import LABEL_FOLDERS
from speckdet.data.formats.fields import centred, flag, numbers, turned
from speckdet.data.formats.label_file import Annotation, Hints, ImageEntry, LabelFile
from speckdet.errors import SpeckDetError
from speckdet.files import read_document, read_json

T = TypeVar("T")


def recognises(path: Path) -> bool:
    content = read_document(path)
    keys = sum(key in content for key in (b'"images"', b'"annotations"', b'"categories"'))
    # One key is enough where labels belong: the file may be cut short, which must be reported.
    expected = path.parent.name.lower() in LABEL_FOLDERS or b'"file_name"' in content
    return keys >= 2 or (expected and (keys > 0 or not content.strip()))


def id_key(value: Any) -> int | str:
    """1, 1.0 and "1" are one id."""
    if type(value) is int:
        return value
    text = str(value).strip()
    whole = text.removesuffix(".0")
    return int(whole) if whole.isdecimal() and str(int(whole)) == whole else text


def read(path: Path, hints: Hints) -> LabelFile:
    """The images come in the order of their ids."""
    file = LabelFile(path)
    document = read_json(path)
    for key in ("images", "annotations", "categories"):
        entries = document.get(key) if isinstance(document, dict) else None
        if not isinstance(entries, list) or not all(isinstance(item, dict) for item in entries):
            raise SpeckDetError(
                f'{path}: no "{key}" list. COCO labels have "images", "annotations" and '
                '"categories", each a list of objects.'
            )

    def report(kind: str, where: str, error: Exception) -> None:
        message = f"it has no {error}. Add it." if isinstance(error, KeyError) else str(error)
        file.report(kind, message, where)

    def by_id(entries: list[dict], what: str, parse: Callable[[dict], T]) -> dict[int | str, T]:
        table: dict[int | str, T] = {}
        for entry in entries:
            try:
                if id_key(entry["id"]) in table:
                    raise ValueError(f"another {what} has this id. Give each its own.")
                table[id_key(entry["id"])] = parse(entry)
            except (KeyError, ValueError) as error:
                report(f"bad-{what}-entry", f"{what} {entry.get('id', 'without an id')}", error)
        return table

    categories = by_id(document["categories"], "category", _category)
    images = by_id(document["images"], "image", _image)
    used = set()
    for position, entry in enumerate(document["annotations"]):
        where = f"annotation {entry.get('id', position)}"
        try:
            image = id_key(entry["image_id"])
            category = id_key(entry["category_id"])
            for id_, known, name in ((image, images, "image"), (category, categories, "category")):
                if id_ not in known:
                    raise ValueError(f"no {name} has the id {id_}. Add it, or remove the box.")
            images[image].annotations.append(annotation(entry, categories[category]["name"], where))
            used.add(category)
        except (KeyError, ValueError) as error:
            report("bad-annotation", where, error)

    ordered = sorted(categories, key=_id_order)
    # Roboflow adds a category with no objects, as the parent of the real ones.
    parents = {
        categories[key]["parent"]
        for key in categories
        if categories[key]["parent"] != categories[key]["name"]
    }
    file.class_names = [
        categories[key]["name"]
        for key in ordered
        if key in used or categories[key]["name"] not in parents
    ]
    # Roboflow repeats a name as an empty parent category; the id with boxes has to win.
    file.category_ids = [
        (categories[key]["id"], categories[key]["name"])
        for key in sorted(ordered, key=used.__contains__)
    ]
    file.images = [images[key] for key in sorted(images, key=_id_order)]
    return file


def _id_order(key: int | str) -> tuple[bool, Any]:
    return isinstance(key, str), key


def _category(entry: dict[str, Any]) -> dict[str, Any]:
    name = str(entry.get("name") or entry["id"]).strip("\0 \t\r\n")
    return {"id": entry["id"], "name": name, "parent": str(entry.get("supercategory"))}


def _image(image: dict[str, Any]) -> ImageEntry:
    width, height = numbers([image.get("width") or 0, image.get("height") or 0])
    name = str(image.get("file_name", image["id"])).strip().replace("\\", "/")
    size = (width, height) if width and height else None
    return ImageEntry(name=name, id=image["id"], size=size)


def annotation(entry: dict[str, Any], name: str, where: str) -> Annotation:
    marks = entry.get("iscrowd"), entry.get("ignore")
    ignored = any(marks) and any(flag(mark) for mark in marks if mark)
    point = _keypoint(entry["keypoints"]) if entry.get("keypoints") else ()
    if point and not entry.get("bbox"):
        return Annotation(point, name, ignored, where)
    bbox = entry["bbox"]
    if not isinstance(bbox, list) or len(bbox) not in (4, 5):
        raise ValueError(f"its bbox is {str(bbox)[:60]}. Write it as [x, y, width, height].")
    x, y, width, height, *angle = numbers(bbox)
    if angle:  # Detectron2's rotated box: about its centre, and counter-clockwise.
        outline = turned(centred(x, y, width, height), -angle[0])
        return Annotation(outline, name, ignored, where, oriented=True)
    if point and min(width, height) <= 0:
        return Annotation(point, name, ignored, where)
    # Tools that don't compute an area write 0.
    area = entry.get("area")
    area = (area and numbers([area])[0]) or max(width, 0) * max(height, 0)
    outline = (x, y, x + width, y + height)
    attributes = entry.get("attributes")
    if isinstance(attributes, dict) and attributes.get("rotation"):
        outline = turned(outline, numbers([attributes["rotation"]])[0])
    rings = entry.get("segmentation")
    rings = rings if isinstance(rings, list) else ()
    return Annotation(
        outline, name, ignored, where, area, entry.get("oriented") is True, rings, point
    )


def _keypoint(values: Any) -> Sequence[float]:
    """The mean of those that are labelled; nothing if none is."""
    if not isinstance(values, list) or (len(values) % 3 and len(values) != 2):
        raise ValueError("its keypoints are not x, y and a flag for each. Export it again.")
    values = numbers([*values, 2] if len(values) == 2 else values)
    shown = [(x, y) for x, y, mark in zip(values[::3], values[1::3], values[2::3]) if mark]
    return [fmean(axis) for axis in zip(*shown)]
