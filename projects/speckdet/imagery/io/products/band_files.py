"""One file per band, told by the files' names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple, TypeVar

from speckdet.imagery.io.products.quality_layers import (
    layers_of_product,
    log_passed_over,
    masks_among,
    readable_scenes,
)
from speckdet.imagery.io.products.sentinel2 import Metadata, metadata_above, possible_metadata
from speckdet.imagery.io.raster import RasterScene
from speckdet.imagery.io.stack import Layer, StackScene, same_ground
from speckdet.imagery.radiometry.bands import band_name, colour_rank, common_names
from speckdet.imagery.scene import Band, Scene

_BAND = r"b0?[1-9]|b1[0-2]|b8a|coastal|red|green|blue|nir|nir0[89]|rededge[1-3]?|swir(?:16|22|1|2)"
#: What else comes with a product: its pictures and masks.
_EXTRA = r"tci|scl|aot|wvp|pvi|visual|thumbnail|preview|fmask|qa_[a-z]+"
_NAME = re.compile(
    rf"(?:^|[-_. ])(?:s[rt]_)?(?:(?P<band>{_BAND})|{_EXTRA})"
    r"(?:[-_](?P<metres>[126]0)m)?(?P<after>(?:[-_. ].*)?)",
    re.I,
)
P = TypeVar("P", bound=PurePath)


class BandFiles(NamedTuple):
    #: The scene's own name, as if it were a file beside them.
    path: Path
    files: tuple[Path, ...]


def name_parts(path: PurePath) -> tuple[str, str | None, int] | None:
    """The scene's name, the band's (None for an extra), and the metres per pixel or 0."""
    # A number goes before a word, and of words the last: red_sea_B04, green_bay_red.
    starts = [0, *(gap.start() for gap in re.finditer("[-_. ]", path.stem))]
    matches = [found for start in starts if (found := _NAME.fullmatch(path.stem, start))]
    if not matches:
        return None
    found = max(
        matches,
        key=lambda m: (bool(re.match(r"b\d", m["band"] or "", re.I)), m.start("after"), -m.start()),
    )
    scene = (path.stem[: found.start()] + found["after"]).strip("-_. ")
    return scene, band_name(found["band"]), int(found["metres"] or 0)


def group_band_files(paths: Sequence[Path]) -> list[Path | BandFiles]:
    """The scenes among these files, in their order, without the layers that come with them."""
    groups: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        if parts := name_parts(path):
            # A product keeps each resolution in a folder of its own.
            folder = path.parent.parent if re.fullmatch(r"R\d0m", path.parent.name) else path.parent
            groups[folder / f"{parts[0] or folder.resolve().name}.bands"].append(path)
    scenes: dict[Path, BandFiles] = {}
    for name, members in groups.items():
        if _are_bands(files := finest_of_each(members)):
            scenes |= dict.fromkeys(members, BandFiles(name, tuple(files)))
    layers = _quality_layers([path for path in paths if path not in scenes], set(scenes.values()))
    log_passed_over(sorted(layers))
    return list(dict.fromkeys(scenes.get(path, path) for path in paths if path not in layers))


def _quality_layers(others: Sequence[Path], products: Iterable[BandFiles]) -> set[Path]:
    by_folder = defaultdict(list)
    for path in others:
        by_folder[path.parent].append(path)
    layers = set(masks_among(others))
    for _, (first, *_) in products:
        name = (name_parts(first) or ("",))[0]
        layers.update(layers_of_product(first, name, by_folder[first.parent]))
    return layers


def finest_of_each(paths: Iterable[P]) -> list[P]:
    by_band: dict[str, tuple[int, P]] = {}
    for path in paths:
        _, band, metres = name_parts(path) or ("", None, 0)
        if band and (band not in by_band or metres < by_band[band][0]):
            by_band[band] = metres, path
    return [path for _, path in by_band.values()]


def _are_bands(files: Sequence[Path]) -> bool:
    """Names can mislead: `car_red.jpg` and `car_blue.jpg`, or the map sheets B1 and B2."""
    if len(files) < 2:
        return False
    scenes = readable_scenes(files)
    if not scenes or any(s.count > 1 or not same_ground(s, scenes[0]) for s in scenes):
        return False
    return bool(scenes[0].ground) or any(re.search(r"red|b0\d", p.stem, re.I) for p in files)


def open_band_files(
    path: Path,
    files: Sequence[PurePath],
    metadata: Metadata | None = None,
    archive: Path | None = None,
) -> Scene:
    metadata = metadata or metadata_above(path)
    described = []
    for file in files:
        source = file.as_posix() if archive else Path(file)
        with RasterScene(source, archive) as scene:
            name = (name_parts(file) or ("", None))[1]
            encoding = metadata.encodings.get(name or "") if metadata else None
            (common,) = common_names([name], scene.sensor)
            # The finest grid leads, and on it the colours.
            order = -scene.width, colour_rank(common)
            described.append((order, Layer(source, Band(name, encoding), 1, archive)))
    layers = [layer for _, layer in sorted(described, key=lambda pair: pair[0])]
    stack = StackScene(path, str(path.with_suffix("") if path.suffix == ".bands" else path), layers)
    if not archive:
        stack.metadata_sources = [*possible_metadata(path), *possible_metadata(Path(files[0]))]
    if metadata:
        metadata.describe(stack)
    return stack
