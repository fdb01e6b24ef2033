"""Which of a set's files are labels, and in which format."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from speckdet.data.discovery.file_index import LABEL_FOLDERS, FileIndex
from speckdet.data.discovery.set_descriptions import CLASS_FILES
from speckdet.data.formats import LABEL_FORMATS, reader
from speckdet.data.formats.area_files import is_area_name
from speckdet.data.problems import Severity
from speckdet.errors import SpeckDetError
from speckdet.files import MAX_DOCUMENT_BYTES, read_text

#: So many of a folder's files are enough to tell their format.
_SAMPLE = 50
_SUFFIXES = {suffix for format in LABEL_FORMATS.values() for suffix in format.suffixes}
_BINARY_SUFFIXES = (".gpkg", ".shp")


def formats_for(suffix: str, per_image: bool) -> list[str]:
    return [
        name
        for name, format in LABEL_FORMATS.items()
        if suffix in format.suffixes and format.per_image == per_image
    ]


def format_of(path: Path, candidates: Sequence[str]) -> str | None:
    return next((name for name in candidates if reader(name).recognises(path)), None)


def label_files(index: FileIndex, files: Sequence[Path]) -> dict[str, list[Path]]:
    """By format. Files of areas of interest are none. Text that can't be read joins the index's
    problems, since nothing tells whether it holds labels.
    """
    found: dict[str, list[Path]] = defaultdict(list)
    by_folder = defaultdict(list)
    files = [path for path in files if path.suffix.lower() in _SUFFIXES]
    for path in files:
        name = path.name.lower()
        suffix = path.suffix.lower()
        if name in CLASS_FILES or name.endswith(".aux.xml"):
            continue
        if format := format_of(path, formats_for(suffix, per_image=False)):
            if not is_area_file(path, index):
                found[format].append(path)
        elif formats_for(suffix, per_image=True):
            by_folder[path.parent, suffix].append(path)
    undecided: dict[str, list[Path]] = defaultdict(list)
    for (folder, suffix), paths in by_folder.items():
        candidates = formats_for(suffix, per_image=True)
        # A file without its image still counts if it holds labels: the image is then missing.
        paths = [p for p in paths if index.find_image(p.name, None, p) or format_of(p, candidates)]
        sample = paths[:: len(paths) // _SAMPLE + 1]
        if format := _usual(sample, candidates) or _usual(paths, candidates):
            found[format] += paths
        elif suffix == ".txt" or (
            suffix == ".xml" and LABEL_FOLDERS & {folder.name.lower(), folder.parent.name.lower()}
        ):
            undecided[suffix] += paths
    # Files that are all empty or all malformed are read as others of their suffix are. If there
    # are no other labels at all, they are read as the table's last format for that suffix.
    for suffix, paths in undecided.items():
        candidates = formats_for(suffix, per_image=True)
        known = [name for name in candidates if name in found]
        if paths and (known or not found):
            found[(known or candidates)[-1]] += paths
    _report_unreadable(files, found, index)
    return dict(sorted(found.items()))


def _report_unreadable(
    files: Sequence[Path], found: dict[str, list[Path]], index: FileIndex
) -> None:
    """It is an error if the file has the suffix of the set's labels, and could be one of them."""
    recognised = {path for paths in found.values() for path in paths}
    formats = {paths[0].suffix.lower(): LABEL_FORMATS[name] for name, paths in found.items()}
    for path in files:
        suffix = path.suffix.lower()
        if path in recognised or suffix in _BINARY_SUFFIXES:
            continue
        try:
            read_text(path, MAX_DOCUMENT_BYTES)
        except SpeckDetError as error:
            format = formats.get(suffix)
            is_namesake = bool(index.find_image(path.name, None, path))
            could_be_labels = not found or (format and (is_namesake or not format.per_image))
            severity: Severity = "error" if could_be_labels else "warning"
            index.problems.report("unreadable-labels", path, str(error), severity=severity)


def is_area_file(path: Path, index: FileIndex) -> bool:
    return (
        is_area_name(path.stem)
        and format_of(path, formats_for(path.suffix.lower(), per_image=False)) == "vector"
        and not index.find_image(path.name, None, path)
    )


def _usual(paths: Sequence[Path], candidates: Sequence[str]) -> str | None:
    votes = Counter(filter(None, (format_of(path, candidates) for path in paths)))
    return votes.most_common(1)[0][0] if votes else None
