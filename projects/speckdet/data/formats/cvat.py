"""CVAT's XML: for images, or for the frames of a video."""

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from speckdet.data.formats.fields import IGNORE_FIELDS, flag, numbers, turned
from speckdet.data.formats.label_file import Annotation, Hints, ImageEntry, LabelFile
from speckdet.data.formats.xml_text import read_xml
from speckdet.files import first_bytes


def recognises(path: Path) -> bool:
    return b"<annotations" in first_bytes(path).lower()


def read(path: Path, hints: Hints) -> LabelFile:
    root = read_xml(path)
    labels = (
        label for label in root.iterfind("meta//labels/label") if label.findtext("type") != "tag"
    )
    file = LabelFile(path, class_names=[label.findtext("name", "").strip() for label in labels])
    frames = defaultdict(list)
    for track in root.iter("track"):
        for shape in (shape for shape in track if shape.get("outside") != "1"):
            shape.set("label", track.get("label", ""))
            frames[f"frame_{shape.get('frame', ''):0>6}"].append(shape)
    listed = [(image.get("name", ""), image.attrib, list(image)) for image in root.iter("image")]
    for name, about, shapes in [*listed, *((name, {}, frames[name]) for name in sorted(frames))]:
        image = ImageEntry(name=name, split=about.get("subset", ""))
        where = f"image {name}"
        try:
            width, height = numbers(about.get(side) or 0 for side in ("width", "height"))
            image.size = (width, height) if width and height else None
            for number, shape in enumerate(shapes, start=1):
                where = f"image {name}, shape {number}"
                if shape.tag != "tag":
                    image.annotations += _annotations(shape, where)
        except KeyError as error:
            file.report("bad-object", f"it has no {error}. Export it again.", where)
        except ValueError as error:
            file.report("bad-object", str(error), where)
        file.images.append(image)
    return file


def _annotations(shape: Element, where: str) -> list[Annotation]:
    def values(*keys: str) -> list[float]:
        return numbers(shape.attrib[key] for key in keys)

    if shape.tag == "box":
        outline = values("xtl", "ytl", "xbr", "ybr")
    elif shape.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        outline = [x - across, y - down, x + across, y + down]
    elif shape.tag == "mask":
        x, y, width, height = values("left", "top", "width", "height")
        outline = [x, y, x + width, y + height]
    elif shape.tag in ("polygon", "points"):
        outline = numbers(shape.attrib["points"].replace(";", ",").split(","))
        if len(outline) % 2 or (shape.tag == "polygon" and len(outline) < 6):
            raise ValueError("its points are not pairs, or too few. Export it again.")
    else:
        raise ValueError(f"it is a <{shape.tag}>. Draw a box, a polygon or a point.")
    name = shape.attrib["label"].strip()
    ignored = any(flag(a.text) for a in shape.iter("attribute") if a.get("name") in IGNORE_FIELDS)
    if shape.tag == "points":
        return [Annotation(xy, name, ignored, where) for xy in zip(outline[::2], outline[1::2])]
    (degrees,) = numbers([shape.get("rotation", 0) if len(outline) == 4 else 0])
    return [Annotation(turned(outline, degrees), name, ignored, where, oriented=degrees % 90 > 0)]
