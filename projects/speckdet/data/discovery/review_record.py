"""What a review folder stores, for `Review` and for reading it as a data set.

docs/counting.md describes the files. Every later release has to read each version of them.
"""

import hashlib
import json
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
import shapely
from msgspec import Meta, Struct

from speckdet.errors import SpeckDetError
from speckdet.files import read_json, write_json
from speckdet.imagery.geo.footprints import outline
from speckdet.imagery.io.drivers import IMAGE_SUFFIXES
from speckdet.imagery.io.products.band_files import BandFiles
from speckdet.imagery.io.products.sentinel2 import METADATA_NAMES
from speckdet.imagery.io.sources import Source, fingerprint, is_scene
from speckdet.imagery.scene import Scene, Window
from speckdet.structures.kinds import Kind

VERSION = 1
HEADER = "speckdet-review.json"
GROUND = "ground.json"
JOURNAL = "journal.jsonl"
_BLOCK = 1024
#: How the paths start by which Windows reaches another computer.
_SHARE = re.compile(r"[\\/]([\\/]|\?\?)")

T = TypeVar("T")
State = Literal["open", "done", "skipped"]
Purpose = Literal["count", "picked", "teach"]


class SceneRecord(Struct):
    #: Absolute, or a URL without its password and query.
    path: str
    #: From the review's folder, in case the two are moved together. None for a URL.
    relative_path: str | None
    #: From the scene's own folder, if each band is a file.
    band_files: list[str]
    #: Whether the model reads the 8-bit picture that comes with the scene.
    is_picture: bool
    width: int
    height: int


class ModelRecord(Struct):
    name: str
    path: str | None
    identity: str
    info: dict[str, Any]
    #: False for what stands in for the model of a review that was started without one.
    is_trained: bool = True


class ZoneRecord(Struct):
    name: str
    crs: str  # WKT
    polygons: list[str]  # hexadecimal WKB


class Header(Struct):
    """What the review is of."""

    version: int
    speckdet_version: str
    id: str
    classes: list[str]
    shape: Kind
    scenes: list[SceneRecord]
    zones: list[ZoneRecord]
    visits: str | None
    model: ModelRecord
    options: dict[str, Any]
    lowest_score: float
    #: The last that was passed on opening it. The journal has the thresholds that hold.
    threshold: float | None = None
    seed: Annotated[int, Meta(ge=0)] | None = None


class SceneGround(Struct):
    """What detection settled about a scene."""

    visit: str
    date: str | None
    #: Hexadecimal WKB, in its pixels: the ground that is counted from it. None for all of it.
    area: str | None
    object_side: float
    window_side: int
    bands: list[int]
    #: Of its files' sizes and dates, and of its pixels.
    fingerprint: str | None
    digest: str
    #: The model's px for each of the scene's, before the model's own `zoom`.
    zoom: tuple[float, float]


class Started(Struct, tag="started", tag_field="event"):
    review: str  # the header's id


class Thresholds(Struct, tag="thresholds", tag_field="event"):
    thresholds: list[float]


class Drawn(Struct, tag="drawn", tag_field="event"):
    """The sample's file is there, and the thresholds are fixed."""


class Round(Struct, tag="round", tag_field="event"):
    """A round of teaching has replaced the folder's model file."""

    #: How many windows it learned from, and how many changes to windows there had been.
    windows: int
    revision: int
    thresholds: list[float]
    #: The F1, from 0 to 1, that the corrections so far lead to expect on the whole ground.
    agreement: float | None
    #: The windows to teach next.
    queue: list[int]
    is_final: bool


class Adopted(Struct, tag="adopted", tag_field="event"):
    """A round's model has searched all the ground, and is now the one that counts."""

    round: int  # from 1
    model: ModelRecord
    lowest_score: float
    thresholds: list[float]


class Verdict(Struct, array_like=True):
    """What became of a candidate."""

    class_number: int
    score: float
    was_shown: bool
    is_real: bool


class Entry(Struct, tag="window", tag_field="event", omit_defaults=True):
    """A window as a whole. Its last entry holds."""

    window: int
    scene: int
    bounds: tuple[int, int, int, int]
    state: State
    purpose: Purpose
    time: str
    #: Hexadecimal WKB, if only a part of `bounds` counts.
    area: str | None = None
    geometry: list[list[float]] = []
    names: list[str] = []
    #: Of a window that was not drawn: the size of its visit's sample at the time.
    drawn_before: int = 0
    #: It takes back the last entry that is not yet taken back.
    undo: bool = False
    #: If it came from a GeoPackage: a digest of what that said.
    imported: str | None = None
    #: Of a window that was taught: on the candidates of a model that had not learned from it.
    verdicts: list[Verdict] | None = None

    @property
    def labelled_area(self) -> shapely.Geometry:
        return shapely.box(*self.bounds) if self.area is None else shapely.from_wkb(self.area)

    @property
    def is_settled(self) -> bool:
        """A window that was skipped on the map can still be drawn."""
        return self.purpose == "count" or self.state == "done"


Event = Started | Thresholds | Drawn | Round | Adopted | Entry
_EVENTS = msgspec.json.Decoder(Event)


def is_review(folder: Path) -> bool:
    return (folder / HEADER).is_file()


def read_header(folder: Path) -> Header:
    document = read_json(folder / HEADER)
    version = document.get("version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise SpeckDetError(f"{folder} is a review by a later SpeckDet. Upgrade to open it.")
    return _converted(document, Header, folder / HEADER)


def read_ground(folder: Path) -> list[SceneGround]:
    return _converted(read_json(folder / GROUND), list[SceneGround], folder / GROUND)


def write_record(path: Path, record: Header | list[SceneGround]) -> None:
    write_json(path, msgspec.to_builtins(record), indent=1)


def decode_events(lines: bytes, folder: Path) -> tuple[list[Event], int]:
    """And how many bytes they take. A last line without its end was cut short, and is left out."""
    whole = lines[: lines.rfind(b"\n") + 1]
    try:
        return _EVENTS.decode_lines(whole), len(whole)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise damaged(folder / JOURNAL, error) from error


def damaged(path: Path, cause: object) -> SpeckDetError:
    return SpeckDetError(f"{path} is damaged ({cause}). Restore it from a copy.")


def source_of(record: SceneRecord, folder: Path) -> Source:
    """Only the user can make SpeckDet use the network. So a stored URL or network share is never
    opened, and nor is a file that may name one, such as a STAC item or a VRT.
    """
    refusal = SpeckDetError(
        f"{folder} is a review of {record.path}, and a file can't make SpeckDet open what may use "
        "the network. Pass the inputs again to `review` or `count`."
    )
    if record.relative_path is None:
        raise refusal
    beside = Path(os.path.normpath(folder.resolve() / record.relative_path))
    for path in (beside, Path(record.path)):
        files = tuple(path.parent / name for name in record.band_files)
        if any(is_on_another_share(file, folder) for file in (path, *files)):
            raise refusal
        if all(file.exists() for file in files or [path]):
            if files and all(file.suffix.lower() in IMAGE_SUFFIXES for file in files):
                return BandFiles(path, files)
            if not files and (is_scene(path) or path.name in METADATA_NAMES):
                return path
            raise refusal
    raise SpeckDetError(
        f"{record.path}, which {folder} is a review of, is not there. Put it back, or pass the "
        "inputs from their new place to `review` or `count`."
    )


def is_on_another_share(path: str | Path, folder: Path) -> bool:
    """Whether it is a UNC path outside the folder's own share. Even a look at one connects."""
    if not _SHARE.match(str(path)):
        return False
    drive = PureWindowsPath(path).drive
    return not drive or drive != PureWindowsPath(folder.resolve()).drive


def pixel_digest(scene: Scene, bands: list[int], area: str | None) -> str:
    """Of a scene's size, its place, and its stored values on some ground. New overviews, a copy,
    or the statistics that QGIS saves beside it leave that as it is.
    """
    corners = np.array([[0, 0], [scene.width, 0], [0, scene.height]], float)
    place = scene.ground.to_map(corners).round(6).tolist() if scene.ground else None
    digest = hashlib.sha256(json.dumps([scene.width, scene.height, place]).encode())
    ground = outline(scene) if area is None else shapely.from_wkb(area)
    shapely.prepare(ground)
    for y in range(0, scene.height, _BLOCK):
        for x in range(0, scene.width, _BLOCK):
            block = Window(x, y, min(_BLOCK, scene.width - x), min(_BLOCK, scene.height - y))
            if ground.intersects(shapely.box(*block.bounds)):
                for band in scene.read_stored(block, bands).pixels.transpose(2, 0, 1):
                    digest.update(np.ascontiguousarray(band).data)
    return digest.hexdigest()


def is_unchanged(scene: Scene, ground: SceneGround) -> bool:
    with scene:
        if max(ground.bands) > scene.count:
            return False
        if ground.fingerprint and fingerprint(scene, ground.bands) == ground.fingerprint:
            return True
        return pixel_digest(scene, ground.bands, ground.area) == ground.digest


def _converted(document: Any, kind: type[T], path: Path) -> T:
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise damaged(path, error) from error
