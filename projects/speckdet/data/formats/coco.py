"""COCO JSON."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats.records import Box, Reading, Record, flag, numbers
from speckdet.errors import SpeckDetError
from speckdet.files import read_json

T = TypeVar("T")


def read_coco(tree: FileIndex, files: Sequence[Path]) -> Reading:
    reading = Reading()
    for split, path in _one_file_per_split(tree, files).items():
        try:
            records = parse_coco(path, split, reading)
        except SpeckDetError as error:
            reading.report("unreadable-labels", path, str(error), split=split)
            continue
        for record in records:
            found = tree.find_image(str(record.image), split, near=path)
            if len(found) == 1:
                record.image = found[0]
                reading.add(split, record)
            else:
                reading.problems.append(
                    tree.image_problem(record.image, found, path, split, f"image {record.image_id}")
                )
    return reading


def id_key(value: Any) -> int | str:
    """1, 1.0 and "1" are one id."""
    if type(value) is int:
        return value
    text = str(value).strip()
    whole = text.removesuffix(".0")
    return int(whole) if whole.isdecimal() and str(int(whole)) == whole else text


def parse_coco(path: Path, split: str, reading: Reading) -> list[Record]:
    """One file's records, by image id. Its classes and problems go into `reading`."""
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
        reading.report(kind, path, message, where, split)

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
    records = by_id(document["images"], "image", lambda image: _record(image, path))
    used = set()
    for position, annotation in enumerate(document["annotations"]):
        where = f"annotation {annotation.get('id', position)}"
        try:
            image, category = id_key(annotation["image_id"]), id_key(annotation["category_id"])
            for id_, known, name in ((image, records, "image"), (category, categories, "category")):
                if id_ not in known:
                    raise ValueError(f"no {name} has the id {id_}. Add it, or remove the box.")
            records[image].boxes.append(_box(annotation, categories[category]["name"], where))
            used.add(category)
        except (KeyError, ValueError) as error:
            report("bad-annotation", where, error)

    ordered = sorted(categories, key=_id_order)
    reading.names += [categories[key]["name"] for key in ordered]
    # Roboflow repeats a name as an empty parent category; the id with boxes has to win.
    reading.category_ids[split] = [
        (categories[key]["id"], categories[key]["name"])
        for key in sorted(ordered, key=used.__contains__)
    ]
    return [records[key] for key in sorted(records, key=_id_order)]


def _id_order(key: int | str) -> tuple[bool, Any]:
    return isinstance(key, str), key


def _category(entry: dict[str, Any]) -> dict[str, Any]:
    return {"id": entry["id"], "name": str(entry.get("name") or entry["id"]).strip("\0 \t\r\n")}


def _record(image: dict[str, Any], source: Path) -> Record:
    width, height = numbers([image.get("width") or 0, image.get("height") or 0])
    name = str(image.get("file_name", image["id"])).strip().replace("\\", "/")
    size = (width, height) if width and height else None
    return Record(Path(name), source, image_id=image["id"], size=size)


def _box(annotation: dict[str, Any], name: str, where: str) -> Box:
    bbox = annotation["bbox"]
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError(f"its bbox is {str(bbox)[:60]}. Write it as [x, y, width, height].")
    x, y, width, height = numbers(bbox)
    # Tools that don't compute an area write 0.
    area = numbers([annotation.get("area") or 0])[0] or max(width, 0) * max(height, 0)
    ignored = any(flag(value) for key in ("iscrowd", "ignore") if (value := annotation.get(key)))
    return Box((x, y, x + width, y + height), name, ignored, where, area)


def _one_file_per_split(tree: FileIndex, files: Sequence[Path]) -> dict[str, Path]:
    by_split: dict[str, Path] = {}
    for path in files:
        split = tree.split_of(path, by_name=True) or "train"
        if split in by_split:
            raise SpeckDetError(
                f"{by_split[split]} and {path} are both COCO labels for the {split} split. Pass "
                "the one to use as the data, or put train, val or test in their names."
            )
        by_split[split] = path
    return dict(sorted(by_split.items(), key=lambda item: item[0] != "train"))
