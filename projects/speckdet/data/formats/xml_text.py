"""What the XML formats share."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from speckdet.errors import SpeckDetError
from speckdet.files import read_bytes


def read_xml(path: Path) -> Element:
    """With its tags in lower case, and without their namespaces."""
    try:
        root = ElementTree.fromstring(read_bytes(path))
    except ElementTree.ParseError as error:
        raise SpeckDetError(
            f"{path}: not valid XML ({error}). Export it again, as UTF-8."
        ) from error
    except (LookupError, ValueError) as error:
        raise SpeckDetError(f"{path}: its encoding can't be read. Save it as UTF-8.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root
