"""Pascal VOC XML. Corners are pixel edges as written, which is how today's tools export them."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from speckdet.data.formats.fields import centred, flag, numbers, turned
from speckdet.data.formats.label_file import Annotation, Hints, ImageEntry, LabelFile
from speckdet.data.formats.xml_text import read_xml
from speckdet.errors import SpeckDetError
from speckdet.files import first_bytes

_UPRIGHT = [f"bndbox/{tag}" for tag in ("xmin", "ymin", "xmax", "ymax")]
_TURNED = [f"robndbox/{tag}" for tag in ("cx", "cy", "w", "h", "angle")]


def recognises(path: Path) -> bool:
    return b"<annotation" in first_bytes(path).lower()


def read(path: Path, hints: Hints) -> LabelFile:
    root = read_xml(path)
    try:
        if root.tag != "annotation":
            raise ValueError(
                f"it holds <{root.tag}>, where Pascal VOC has <annotation>. Move it away."
            )
        sides = [root.findtext(f"size/{side}", "").strip() for side in ("width", "height")]
        width, height = numbers(side or 0 for side in sides)
    except ValueError as error:
        raise SpeckDetError(f"{path}: {error}") from error
    image = ImageEntry(
        name=root.findtext("filename", "").strip(),
        size=(width, height) if width and height else None,
    )
    file = LabelFile(path, [image], class_names=hints.class_names)
    objects = list(root.iter("object"))
    if len(objects) == 1 and not _may_have_shape(objects[0]):
        # Sets of small targets mark a background image in this way.
        message = "its only object has no shape, so the image counts as showing no objects."
        file.report("shapeless-object", message, severity="warning")
        return file
    for number, element in enumerate(objects, start=1):
        try:
            image.annotations.append(_annotation(element, f"object {number}"))
        except ValueError as error:
            file.report("bad-object", str(error), f"object {number}")
    return file


def _may_have_shape(element: Element) -> bool:
    """Whatever its tags are called, a shape takes two numbers that are not 0."""
    texts = [f"{tag.text} {tag.attrib}" for tag in element.iter() if tag.tag != "name"]
    return len(re.findall(r"[1-9]\d*", " ".join(texts))) > 1


def _annotation(element: Element, where: str) -> Annotation:
    is_turned = element.find("robndbox") is not None  # roLabelImg's
    tags = ["name", *(_TURNED if is_turned else _UPRIGHT)]
    name, *values = texts = [element.findtext(tag, "").strip() for tag in tags]
    if not all(texts):
        raise ValueError(f"it has no <{tags[texts.index('')]}>. Add it.")
    ignored = flag(element.findtext("difficult"))
    if is_turned:
        x, y, width, height, radians = numbers(values)
        outline = turned(centred(x, y, width, height), math.degrees(radians))
        return Annotation(outline, name, ignored, where, oriented=True)
    attributes = {a.findtext("name"): a.findtext("value") for a in element.iter("attribute")}
    (degrees,) = numbers([attributes.get("rotation") or 0])
    return Annotation(turned(numbers(values), degrees), name, ignored, where)
