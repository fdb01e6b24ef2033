"""Which encodings of reflectance a scene's pixels allow.

Every test holds for a scene that is all sea, cloud or snow. A scene that has no land to judge
by therefore allows several encodings, rather than a wrong one.
"""

from collections.abc import Sequence

import numpy as np

from speckdet.imagery.radiometry.bands import Names
from speckdet.imagery.scene import Encoding

#: Sentinel-2's since 2022. Catalogues and converters often take the offset off, and still state it.
ESA = Encoding(1e-4, -0.1)
USUAL_ENCODINGS = (Encoding(), Encoding(1e-4), ESA, Encoding(1 / 65535))
#: Atmospheric correction leaves water a little under 0, and a sunlit cloud passes 1.
_DARKEST = -0.02
_BRIGHTEST = 2.0
#: Even clear, deep water has this much in its brightest band.
_LEAST_TYPICAL = 0.008
#: The near infrared of land.
_LAND = (0.09, 0.75)
#: Water and leaves are darker than this in some band, unless thick haze covers all of them.
_DARK_GROUND = 0.1
#: The share of a scene from which land, water or leaves count as present.
_PRESENT = 0.02


def allowed(values: np.ndarray, names: Names, encodings: Sequence[Encoding]) -> list[Encoding]:
    """`values` are (N, bands) as stored, each the mean of a few pixels."""
    dark = np.percentile(values, 0.5, axis=0).min()
    typical, bright = np.percentile(values.max(axis=1), [50, 99.9])
    land_level, has_dark_ground = _cover(values, names)

    def fits(encoding: Encoding) -> bool:
        def decoded(value: float) -> float:
            return value * encoding.scale + encoding.offset

        return (
            decoded(dark) >= _DARKEST
            and decoded(bright) <= _BRIGHTEST
            and decoded(typical) >= _LEAST_TYPICAL
            and (land_level is None or _LAND[0] <= decoded(land_level) <= _LAND[1])
            and not (has_dark_ground and decoded(dark) > _DARK_GROUND)
        )

    return [encoding for encoding in encodings if fits(encoding)]


def could_be_reflectance(decoded: np.ndarray, any_offset: bool = False) -> bool:
    """A loose test, for what a file states: tags outlive the conversions that make them wrong."""
    low, high = np.percentile(decoded.min(axis=1), 10), np.percentile(decoded.max(axis=1), 99)
    return bool((any_offset or low > -0.03) and 0.002 < high < 3)


def is_too_negative(decoded: np.ndarray) -> bool:
    """Far more of it is under 0 than a sound atmospheric correction leaves."""
    return np.percentile(decoded, 0.5, axis=0).min() < -0.05 or not could_be_reflectance(decoded)


def is_doubtfully_negative(decoded: np.ndarray, names: Names) -> bool:
    """Deep shadow may look so, but so does a bright scene whose offset is taken off twice."""
    darkest = np.percentile(decoded, 0.1, axis=0)
    visible = np.array([name in ("red", "green", "blue", None) for name in names])
    return bool((darkest < np.where(visible, _DARKEST, 2 * _DARKEST)).any())


def _cover(values: np.ndarray, names: Names) -> tuple[float | None, bool]:
    """The near infrared of the land, if there is any, and whether there is water or foliage."""
    bands = dict(zip(names, values.T))
    if not {"red", "green", "blue", "nir"} <= bands.keys():
        return None, False
    nir = bands["nir"]
    # Cloud, snow and water are no brighter in near infrared than in blue.
    land = (nir > 1.3 * bands["blue"]) & (nir > 1.05 * bands["red"]) & (nir > 1.15 * bands["green"])
    if land.mean() < _PRESENT:
        return None, False
    level = float(np.percentile(nir[land], 60))
    water = (nir <= 1.02 * bands["green"]) & (nir < 0.6 * level)
    return level, bool((water | (nir > 2 * bands["red"])).mean() >= _PRESENT)
