"""Pascal VOC XML. Corners are pixel edges as written, which is how today's tools export them."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from speckdet.data.discovery.file_index import FileIndex
from speckdet.data.formats.records import Box, Reading, Record, flag, numbers
from speckdet.data.pairing import pair_with_images
from speckdet.errors import SpeckDetError
from speckdet.files import read_bytes


def read_voc(tree: FileIndex, files: Sequence[Path]) -> Reading:
    reading = Reading(names=list(tree.class_names))
    for split, image, path in pair_with_images(tree, files, reading):
        record = Record(image, path or image)
        reading.add(split, record)
        if path is None:
            continue
        try:
            root = _parse(path)
            sides = [root.findtext(f"size/{side}", "").strip() for side in ("width", "height")]
            width, height = numbers(side or 0 for side in sides)
        except (SpeckDetError, ValueError) as error:
            reading.report("unreadable-labels", path, str(error), split=split)
            continue
        record.size = (width, height) if width and height else None
        for number, element in enumerate(root.iter("object"), start=1):
            try:
                record.boxes.append(_box(element, f"object {number}"))
            except ValueError as error:
                reading.report("bad-object", path, str(error), f"object {number}", split)
    return reading


def _parse(path: Path) -> Element:
    try:
        root = ElementTree.fromstring(read_bytes(path))
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"not valid XML ({error}). Export it again.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"it holds <{root.tag}>, where Pascal VOC has <annotation>. Move it away.")
    return root


def _box(element: Element, where: str) -> Box:
    tags = ["name", "bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax"]
    name, *corners = texts = [element.findtext(tag, "").strip() for tag in tags]
    if not all(texts):
        raise ValueError(f"it has no <{tags[texts.index('')]}>. Add it.")
    x0, y0, x1, y1 = numbers(corners)
    return Box((x0, y0, x1, y1), name, flag(element.findtext("difficult")), where)
