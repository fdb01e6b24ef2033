"""A scene as a model sees it: with its bands, on its scale of values, at its resolution."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np
import shapely

from speckdet.errors import SpeckDetError
from speckdet.imagery.notes import log_by_kind
from speckdet.imagery.overviews import sound_overview
from speckdet.imagery.radiometry.band_choice import choose_bands
from speckdet.imagery.radiometry.collar import without_collar
from speckdet.imagery.radiometry.nodata import fill_nodata
from speckdet.imagery.radiometry.scaling import ABSENT, Scaling
from speckdet.imagery.radiometry.values import Conversion, UnsettledValuesError, convert_values
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Encoding, Scene, StoredPixels, Window

#: Training varies the scale by about this much, so a scene this near is left as it is.
RESOLUTION_TOLERANCE = 1.25
MIN_ZOOM = 0.05
MAX_ZOOM = 8
_COARSE = 2.5
#: The usual types, all of which OpenCV takes.
_MERGED = (np.uint8, np.uint16, np.int16, np.float32)
#: An overview within this factor of the size that a model wants is read as it is.
_NEARLY = 1.02


class InputSpec(NamedTuple):
    """What a model needs of a scene."""

    scaling: Scaling
    resolution: float | None = None
    #: False for a model that learned pixels as they were stored, however oblong on the ground.
    square_pixels: bool = True
    #: A factor on every scene's size, after resampling.
    zoom: float = 1.0


@dataclass(frozen=True)
class View:
    scene: Scene
    scaling: Scaling
    #: Per band of the model, the scene's number for it; None for an optional one that it lacks.
    bands: list[int | None]
    conversion: Conversion
    #: The model's pixels per pixel of the scene, across and down.
    zoom: tuple[float, float]
    #: What was done about the scene, for the log.
    notes: tuple[str, ...] = ()
    #: In the scene's pixels, the part that counts; None for all of it.
    area: shapely.Geometry | None = None
    #: Whether `read_ground` takes an undeclared collar for nodata.
    finds_collar: bool = True

    @property
    def bands_read(self) -> list[int]:
        return [band for band in self.bands if band]

    @property
    def has_8_bits(self) -> bool:
        """Whether `prepare` gives uint8."""
        return (
            self.scene.dtype == "uint8" and not self.scaling.low and self.conversion.changes_nothing
        )

    @cached_property
    def extent(self) -> Window:
        """The window around its area."""
        if self.area is None:
            return Window(0, 0, self.scene.width, self.scene.height)
        x0, y0, x1, y1 = self.area.bounds
        x, y = math.floor(x0), math.floor(y0)
        return Window(x, y, math.ceil(x1) - x, math.ceil(y1) - y).grown(
            0, self.scene.width, self.scene.height
        )

    @property
    def pixels(self) -> float:
        """In its extent, at the model's size."""
        return self.extent.width * self.extent.height * math.prod(self.zoom)

    @cached_property
    def reduced(self) -> "View":
        """The same ground at the same size, from an overview if one will do. Else itself."""
        if max(self.zoom) > _NEARLY / 2:
            return self
        overview = None
        with suppress(SpeckDetError):  # If the scene itself is damaged, reading it says so.
            overview = sound_overview(self.scene, self.bands_read, _NEARLY / max(self.zoom))
        if overview is None:
            return self
        across = self.zoom[0] * self.scene.width / overview.width
        down = self.zoom[1] * self.scene.height / overview.height
        if min(across, down) > 1 / _NEARLY:  # Resampling it by a hair would only blur it.
            across = down = 1
        return replace(self, scene=overview, zoom=(across, down), area=None)

    def enlarged(self, factor: float) -> Self:
        """On top of the zoom that it has."""
        return replace(self, zoom=(self.zoom[0] * factor, self.zoom[1] * factor))

    def read(self, window: Window) -> StoredPixels:
        """At the scene's own resolution."""
        stored = self.scene.read(window, self.bands_read)
        return StoredPixels(self.prepare(stored), stored.valid)

    def read_ground(self, window: Window) -> StoredPixels:
        """The stored values, and where they show ground that can be searched."""
        stored = self.scene.read(window, self.bands_read)
        if not self.finds_collar:
            return stored
        return without_collar(stored, self.scene, window, self.bands_read)

    def prepare(self, stored: StoredPixels) -> np.ndarray:
        """Stored values to (H, W, channels) of 0 to 255: uint8 if they came so, else float32."""
        pixels = fill_nodata(*stored)
        if pixels.shape[2] > 1 and pixels[..., 0].flags.c_contiguous and pixels.dtype in _MERGED:
            pixels = cv2.merge(list(pixels.transpose(2, 0, 1)))  # NumPy is slow to interleave.
        absent = [i for i, band in enumerate(self.bands) if not band]
        if pixels.dtype != np.uint8 or self.scaling.low or not self.conversion.changes_nothing:
            pixels = self.conversion.apply(pixels)
        for place in absent:
            pixels = np.insert(pixels, place, 0, axis=2)
        pixels = self.scaling.stretch(pixels)
        if absent:
            pixels[..., absent] = ABSENT
        if pixels.shape[2] == 1:
            return cv2.merge([np.ascontiguousarray(pixels)] * 3)
        return pixels if pixels[0].flags.c_contiguous else np.ascontiguousarray(pixels)


def view_of(
    scene: Scene,
    input_spec: InputSpec,
    options: ReadOptions,
    check_range: bool = True,
    usual: Encoding | None = None,
) -> View:
    """Its scene is the picture of `scene`, if there is one and only that suits the model."""
    scaling = input_spec.scaling
    describes_data = options.bands or options.band_names or options.value_scale
    if scaling.high is None and scene.dtype != "uint8" and not describes_data:
        scene = scene.picture() or scene
    bands = choose_bands(scene, scaling, options)
    names = [name for name, band in zip(scaling.band_names or [None] * len(bands), bands) if band]
    read = [band for band in bands if band]
    conversion = convert_values(scene, read, names, scaling, options, check_range, usual)
    zoom, zoom_note = _zoom(scene, input_spec, options)
    zoom = zoom[0] * input_spec.zoom, zoom[1] * input_spec.zoom
    notes = *scene.notes, _band_note(scene, scaling, bands, options), conversion.note, zoom_note
    return View(scene, scaling, bands, conversion, zoom, tuple(filter(None, notes)))


def pixels_to_search(scene: Scene, input_spec: InputSpec, options: ReadOptions) -> float:
    """At the model's size. None of them is read."""
    zoom, _ = _zoom(scene, input_spec, options)
    return scene.width * scene.height * math.prod(zoom) * input_spec.zoom**2


def views_of(scenes: Sequence[Scene], input_spec: InputSpec, options: ReadOptions) -> list[View]:
    """Of a data set. It may well hold a dark image of open water, whose values alone say little,
    so the encoding that the other images agree on settles it, and no range is checked.

    Training takes its images as they are, collars and all.
    """
    views: dict[int, View] = {}
    for row, scene in enumerate(scenes):
        try:
            with scene:
                views[row] = view_of(scene, input_spec, options, check_range=False)
        except UnsettledValuesError:
            continue
    inferred = {view.conversion.inferred for view in views.values()} - {None}
    usual = inferred.pop() if len(inferred) == 1 else None
    for row in sorted(set(range(len(scenes))) - views.keys()):
        with scenes[row] as scene:
            views[row] = view_of(scene, input_spec, options, check_range=False, usual=usual)
    return [replace(views[row], finds_collar=False) for row in range(len(scenes))]


def log_notes(views: Iterable[View]) -> None:
    log_by_kind((view.scene.name, note) for view in views for note in view.notes)


def _band_note(
    scene: Scene, scaling: Scaling, bands: list[int | None], options: ReadOptions
) -> str:
    if options.bands or not scaling.band_names:
        return ""
    if len(bands) > 3 and not (options.band_names or any(scene.band(b).name for b in scene.bands)):
        order = ", ".join(name or "?" for name, band in zip(scaling.band_names, bands) if band)
        return (
            f"its bands have no known names, and are taken as {order} (--band-names corrects that)"
        )
    if bands == (scaling.bands or scene.bands):
        return ""
    pairs = zip(scaling.band_names, bands)
    return ", ".join(
        f"{name or 'the next'} is {f'band {band}' if band else 'absent'}" for name, band in pairs
    )


def _zoom(
    scene: Scene, input_spec: InputSpec, options: ReadOptions
) -> tuple[tuple[float, float], str]:
    if options.zoom is not None:
        if not MIN_ZOOM <= options.zoom <= MAX_ZOOM:
            raise SpeckDetError(f"Choose a zoom from {MIN_ZOOM} to {MAX_ZOOM}, not {options.zoom}.")
        return (options.zoom, options.zoom), ""
    if not (
        options.resample and input_spec.resolution and (metres := resolution_of(scene, options))
    ):
        return (1, 1), ""
    across, down = metres if input_spec.square_pixels else [math.sqrt(math.prod(metres))] * 2
    zoom = across / input_spec.resolution, down / input_spec.resolution
    size = f"{across:.2g} m" if abs(across / down - 1) < 0.05 else f"{across:.2g} x {down:.2g} m"
    if max(zoom) > MAX_ZOOM:
        raise SpeckDetError(
            f"{scene.name} has pixels of {size}, and the model needs "
            f"{input_spec.resolution:.3g} m: its objects can't be seen in this scene. If the "
            "georeferencing is wrong, pass --native-resolution, or in training "
            "data.resample=False."
        )
    unused = f"it states {size} itself, so --resolution is not used (--zoom would be)"
    notes = [unused] if options.resolution and scene.resolution else []
    if all(1 / RESOLUTION_TOLERANCE <= factor <= RESOLUTION_TOLERANCE for factor in zoom):
        return (1, 1), "".join(notes)
    notes.append(f"its pixels of {size} are resampled to the model's {input_spec.resolution:.2g} m")
    if min(zoom) > _COARSE:
        notes.append("that is far finer, so expect many objects to be missed")
    return zoom, "; ".join(notes)


def resolution_of(scene: Scene, options: ReadOptions) -> tuple[float, float] | None:
    return scene.resolution or (
        (options.resolution, options.resolution) if options.resolution else None
    )


def resized(
    pixels: np.ndarray, width: int, height: int, enlarge: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """(H, W, channels). Shrinking averages over areas, which keeps a small object's brightness."""
    if (height, width) == pixels.shape[:2]:
        return pixels
    if (width - pixels.shape[1]) * (height - pixels.shape[0]) < 0:  # One axis at a time.
        return resized(resized(pixels, width, len(pixels), enlarge), width, height, enlarge)
    method = cv2.INTER_AREA if width * height < math.prod(pixels.shape[:2]) else enlarge
    if pixels.shape[2] <= 4:
        return cv2.resize(pixels, (width, height), interpolation=method).reshape(height, width, -1)
    # Area averaging takes at most four bands at a time.
    return np.dstack(
        [cv2.resize(b, (width, height), interpolation=method) for b in cv2.split(pixels)]
    )
