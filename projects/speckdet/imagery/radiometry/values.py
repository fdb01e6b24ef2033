"""How a scene's stored values become a model's numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.imagery.io.tags import REFLECTANCE, unit_name
from speckdet.imagery.radiometry import reflectance
from speckdet.imagery.radiometry.bands import Names
from speckdet.imagery.radiometry.scaling import Scaling, by_rows
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Encoding, Scene, StoredPixels

#: The blocks under the sample of a Sentinel-2 tile, in four bands.
_SAMPLE_BYTES = 9 * 4 * 2**21


class Conversion(NamedTuple):
    """Per band read, (value + offset) x gain is the model's number."""

    offset: np.ndarray
    gain: np.ndarray
    note: str = ""
    #: The encoding that the pixels settled, if nothing stated one.
    inferred: Encoding | None = None

    @property
    def changes_nothing(self) -> bool:
        return not self.offset.any() and bool((self.gain == 1).all())

    def apply(self, values: np.ndarray) -> np.ndarray:
        """A new float32 array."""
        values = values.astype(np.float32, order="C")
        if not self.changes_nothing:
            rows, offset, gain = by_rows(values, self.offset, self.gain)
            rows += offset
            rows *= gain
        return values


class UnsettledValuesError(SpeckDetError):
    """Several encodings fit a scene's pixels."""

    def __init__(self, message: str, fitting: Sequence[Encoding] = ()):
        super().__init__(message)
        self.fitting = fitting


def convert_values(
    scene: Scene,
    bands: list[int],
    names: Names,
    scaling: Scaling,
    options: ReadOptions,
    check_range: bool = True,
    usual: Encoding | None = None,
) -> Conversion:
    """`usual` is what the scene's companions have. It decides between encodings that fit."""
    if scaling.unit is None or scaling.encoding is None:
        return _without_unit(scene, bands, scaling, options, check_range)
    trained = Encoding(*scaling.encoding)
    unit = unit_name(options.unit or "")
    if (unit or (not options.value_scale and scene.unit) or scaling.unit) != scaling.unit:
        raise SpeckDetError(
            f"{scene.name} holds {unit or scene.unit}, but the model needs {scaling.unit}. Convert "
            f"it, or pass --unit {scaling.unit} if it is that."
        )
    tagged = [scene.encoding(band) for band in bands]
    scale = options.value_scale and options.value_scale * (1 if unit else trained.scale)
    if scale or any(tagged):
        encodings = [_replaced(e or Encoding(), scale, options.value_offset) for e in tagged]
        why = "as you state" if scale else "as it states"
        if scaling.unit == REFLECTANCE:
            tested = _tested(scene, bands, names, encodings, options, trained)
            if tested != encodings:
                encodings = tested
                why = "by that scale and the offset that its pixels show"
        return _conversion(encodings, trained, scaling.unit, why)
    if scene.dtype == "uint8" or (scaling.unit != REFLECTANCE and trained == Encoding()):
        # Eight bits are a picture, stretched nobody knows how.
        return _without_unit(scene, bands, scaling, replace(options, unit=None), check_range)
    values = _smooth_sample(scene, bands)
    if not len(values):
        return _conversion([trained] * len(bands), trained, scaling.unit, "")._replace(note="")
    fitting = _fitting(values, names, scaling, options.value_offset)
    if usual in fitting:
        fitting = [usual]
    if len(fitting) != 1:
        raise UnsettledValuesError(
            _unsettled(scene, values, fitting, scaling.unit, trained), fitting
        )
    found = _conversion(
        fitting * len(bands), trained, scaling.unit, "the one usual reading that fits its pixels"
    )
    return found._replace(inferred=fitting[0])


def _replaced(encoding: Encoding, scale: float | None, offset: float | None) -> Encoding:
    """The user's offset is in stored numbers. Without one, the file's stays what it is in those."""
    offset = encoding.offset / encoding.scale if offset is None else offset
    return Encoding(scale or encoding.scale, offset * (scale or encoding.scale))


def _conversion(
    encodings: Sequence[Encoding], trained: Encoding, unit: str, why: str
) -> Conversion:
    scales, offsets = np.transpose(encodings)
    # Rounded, so that a file on the model's own scale is left exactly as it is.
    gain = np.array([float(f"{ratio:.9g}") for ratio in scales / trained.scale])
    note = f"its values are read as {_spelled(encodings[0], unit)}, {why}"
    return Conversion((offsets / scales).round(6), gain, note)


def _fitting(
    values: np.ndarray, names: Names, scaling: Scaling, offset: float | None
) -> list[Encoding]:
    trained = Encoding(*scaling.encoding or ())
    usual = reflectance.USUAL_ENCODINGS if scaling.unit == REFLECTANCE else [Encoding()]
    tried: list[Encoding] = []
    for encoding in (_replaced(encoding, None, offset) for encoding in (*usual, trained)):
        if not any(np.allclose(encoding, other, atol=1e-12) for other in tried):
            tried.append(encoding)
    if scaling.unit == REFLECTANCE:
        return reflectance.allowed(values, names, tried)
    return [e for e in tried if _in_range((values * e.scale + e.offset) / trained.scale, scaling)]


def _tested(
    scene: Scene,
    bands: list[int],
    names: Names,
    encodings: list[Encoding],
    options: ReadOptions,
    trained: Encoding,
) -> list[Encoding]:
    """What is stated of reflectance has to be possible. Unless the user states the offset, it is
    the file's, if the pixels allow that, or ESA's, if the file has none and the pixels show it.
    """
    values = _smooth_sample(scene, bands)
    if not len(values):
        return encodings
    scales, offsets = np.transpose(encodings)
    plain = Encoding(encodings[0].scale)
    esa = Encoding(plain.scale, -1000 * plain.scale)
    has_esas_scale = not np.ptp(scales) and abs(plain.scale / reflectance.ESA.scale - 1) < 0.01
    decoded = values * scales + offsets
    if options.value_offset is None and offsets.any():
        in_doubt = (
            has_esas_scale and np.allclose(offsets, esa.offset) and not scene.offset_is_certain
        )
        impossible = options.value_scale and not reflectance.could_be_reflectance(decoded)
        if impossible or (in_doubt and reflectance.is_too_negative(decoded)):
            decoded = values * scales
            offsets = np.zeros_like(offsets)
        elif (
            in_doubt
            and reflectance.is_doubtfully_negative(decoded, names)
            and reflectance.allowed(values, names, [plain])
        ):
            raise SpeckDetError(
                f"{scene.name} states an offset that would make its darkest reflectance "
                f"{decoded.min():.2g}, so that may have been taken off already. "
                + _remedies([plain, esa], REFLECTANCE, trained)
            )
    if not reflectance.could_be_reflectance(decoded, any_offset=bool(options.value_scale)):
        cause = "By your flags, it holds" if options.value_scale else "It states that it holds"
        remedy = "" if options.value_scale else "Correct its tags, or replace them. "
        fitting = reflectance.allowed(values, names, reflectance.USUAL_ENCODINGS)
        raise SpeckDetError(
            f"{scene.name}: {cause} {_spelled(encodings[0], REFLECTANCE)}, but that would make its "
            f"reflectance {decoded.min():.2g} to {decoded.max():.2g}. {remedy}"
            + _remedies(fitting, REFLECTANCE, trained)
        )
    if options.value_offset is not None or offsets.any() or np.ptp(scales):
        return encodings
    evident = has_esas_scale and reflectance.allowed(values, names, [plain, esa]) == [esa]
    return [esa if evident else plain] * len(bands)


def _spelled(encoding: Encoding, unit: str) -> str:
    offset = -encoding.offset / encoding.scale
    factor = "" if encoding.scale == 1 else f" x {1 / encoding.scale:,.6g}"
    return f"{unit}{factor}" + (
        f" {'+' if offset > 0 else '-'} {abs(offset):,.6g}" if offset else ""
    )


def _unsettled(
    scene: Scene, values: np.ndarray, fitting: Sequence[Encoding], unit: str, trained: Encoding
) -> str:
    verdict = "fit more than one" if fitting else "fit none of the usual ones"
    return (
        f"{scene.name} states no scale or offset, and its values, {values.min():.5g} to "
        f"{values.max():.5g}, {verdict}. {_remedies(fitting, unit, trained)}"
    )


def _remedies(fitting: Sequence[Encoding], unit: str, trained: Encoding) -> str:
    if not fitting:
        return (
            f"Pass --unit {unit}, with the --value-offset and then the --value-scale that turn "
            f"its values into {unit}."
        )
    lines = [
        f"  {_spelled(e, unit)}: --value-scale {e.scale / trained.scale:.6g} "
        f"--value-offset {e.offset / e.scale:.6g}"
        for e in fitting
    ]
    return "\n".join(["Pass the flags for what it holds:", *lines])


def _without_unit(
    scene: Scene, bands: list[int], scaling: Scaling, options: ReadOptions, check_range: bool
) -> Conversion:
    """Refuses imagery on another scale than the model's, on which it would find nonsense."""
    if options.unit:
        raise SpeckDetError(
            "This model's training data stated no unit, so --unit can't bring a scene to its "
            "scale. Pass --value-scale alone."
        )
    offset, gain = (
        np.full(len(bands), v) for v in (options.value_offset or 0.0, options.value_scale or 1.0)
    )
    same_type = (scene.dtype == "uint8") == (scaling.high is None)
    if options.value_scale or (same_type and (scaling.high is None or not check_range)):
        return Conversion(offset, gain)
    values = grid_values(scene, bands, 8) + offset
    if values.size and not (same_type and _in_range(values, scaling)):
        expected = max(scaling.high or [255])
        top = np.percentile(values.max(axis=1), 99.9)
        guess = f" (about {expected / top:.3g} by brightness)" if min(expected, top) > 0 else ""
        raise SpeckDetError(
            f"{scene.name} is {scene.dtype} with values up to about {top:.5g}, but the model was "
            f"trained on {'values' if scaling.high else '8-bit values'} up to {expected:.5g}. Pass "
            f"--value-scale with the factor that brings it to the model's scale{guess}, or 1 if "
            "the scale is the same."
        )
    return Conversion(offset, gain)


def _in_range(values: np.ndarray, scaling: Scaling) -> bool:
    expected = max(scaling.high or [255])
    middle, top = np.percentile(values.max(axis=1), [50, 99.9])
    floor = min(0, *scaling.low or [0])  # Radar comes in decibels, mostly under 0.
    return top - floor >= 0.3 * (expected - floor) and middle <= max(expected, 2 * expected)


def grid_values(scene: Scene, bands: list[int], per_side: int) -> np.ndarray:
    """(N, bands) values from at most `per_side` squared windows, spread evenly over the image."""
    windows = scene.spread_windows(per_side, 128)
    return np.concatenate([valid_values(scene.read(window, bands)) for window in windows])


def valid_values(stored: StoredPixels) -> np.ndarray:
    pixels, valid = stored
    values = pixels.reshape(-1, pixels.shape[2]) if valid is None else pixels[valid]
    return values.astype(np.float64)


def _smooth_sample(scene: Scene, bands: list[int]) -> np.ndarray:
    """(N, bands) means of 4 x 4 pixels, which noise doesn't sway. It looks on until it has some."""
    windows = scene.sample_windows(3, 512)
    # What is decoded for the sample is kept for the tiles, since JPEG 2000 is slow to decode.
    scene.expect(windows, bands, _SAMPLE_BYTES)
    try:
        tables = [_smoothed(scene.read(window, bands)) for window in windows]
    finally:
        scene.stop_expecting()
    if not sum(map(len, tables)):
        tables = [_smoothed(scene.read(window, bands)) for window in scene.windows()]
    return np.concatenate(tables).astype(np.float64)


def _smoothed(stored: StoredPixels) -> np.ndarray:
    pixels, valid = stored
    size = [-(-side // 4) for side in pixels.shape[1::-1]]
    # A 0 is a fill, whether or not the file says so, and would hide an offset.
    known = (pixels != 0) & (True if valid is None else valid[..., None])
    planes = np.where(known, pixels, np.nan).astype(np.float32)
    means = [cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in cv2.split(planes)]
    table = np.dstack(means).reshape(-1, pixels.shape[2])
    return table[np.isfinite(table).all(axis=1)]
