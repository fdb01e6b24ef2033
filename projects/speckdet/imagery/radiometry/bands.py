"""What a band is, and which of a scene's bands a model needs.

A band's name is a common one such as "red", a sensor's number such as "B4", or None.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

Names = Sequence[str | None]

SENTINEL2 = "sentinel-2"
#: In nm: the least, the nominal and the greatest central wavelength.
_WAVELENGTHS = {
    "coastal": (400, 443, 450),
    "blue": (450, 490, 515),
    "green": (515, 560, 590),
    "red": (620, 665, 695),
    "rededge": (695, 705, 750),
    "nir": (760, 833, 900),
    "swir16": (1500, 1610, 1750),
    "swir22": (2050, 2190, 2350),
}
_SPELLINGS = {
    **{name: name for name in (*_WAVELENGTHS, "nir08", "nir09", "rededge2", "rededge3", "cirrus")},
    **{"r": "red", "g": "green", "b": "blue", "n": "nir", "nir1": "nir", "nearinfrared": "nir"},
    **dict.fromkeys(["rouge", "rot", "rojo", "rosso"], "red"),
    **dict.fromkeys(["vert", "gruen", "verde"], "green"),
    **dict.fromkeys(["bleu", "blau", "azul", "blu"], "blue"),
    **{name: name for name in ("vv", "vh", "hh", "hv")},
    **{
        "pir": "nir",
        "nearir": "nir",
        "infrared": "nir",
        "greeni": "green_i",
        "coastalblue": "coastal",
        "rededge1": "rededge",
        "swir1": "swir16",
        "swir2": "swir22",
    },
}
_SENSORS = {
    SENTINEL2: (
        r"sentinel[-_ ]?2|(?<![a-z0-9])s2[a-d]?_|msil[12]|t\d\d[a-z]{3}_\d{8}t|hls\.s30",
        "B1=coastal B2=blue B3=green B4=red B5=rededge B6=rededge2 B7=rededge3 B8=nir B8A=nir08 "
        "B9=nir09 B10=cirrus B11=swir16 B12=swir22",
    ),
    "landsat-8": (
        r"landsat[-_ ]?[89]|(?<![a-z0-9])l[co]0?[89]_|hls\.l30",
        "B1=coastal B2=blue B3=green B4=red B5=nir B6=swir16 B7=swir22 B8=pan B9=cirrus",
    ),
    "landsat-7": (
        r"landsat[-_ ]?[457]|(?<![a-z0-9])l[te]0?[457]_",
        "B1=blue B2=green B3=red B4=nir B5=swir16 B7=swir22 B8=pan",
    ),
}
_NUMBERS = {
    sensor: dict(pair.split("=") for pair in table.split())
    for sensor, (_, table) in _SENSORS.items()
}


def band_name(text: str | None) -> str | None:
    """The band that a description names, as in "Near infrared", "SR_B4" or "B04 (665 nm)"."""
    words = re.findall("[a-z0-9]+", (text or "").lower())
    known = _SPELLINGS.get("".join(word for word in words if word != "band"))
    if "infrared" in "".join(words) and not (known or "near" in words or "nir" in words):
        words = [word for word in words if word[0] == "b" and word[1:2].isdigit()]  # Of which kind?
    # A common name says more than a number, whose sensor may be unknown.
    phrases = [a + b for a, b in pairwise(words)] + [word for word in words if len(word) > 1]
    known = known or next(filter(None, map(_SPELLINGS.get, phrases)), None)
    numbers = (re.fullmatch(r"b0?([1-9]|1[0-2]|8a)", word) for word in words)
    return known or next((f"B{number[1].upper()}" for number in numbers if number), None)


def names_by_wavelength(wavelengths: Sequence[float | None]) -> list[str | None]:
    """In nm or µm. Where several bands could be red, say, the one nearest to red is."""
    nanometres = [value * 1000 if value and value < 30 else value or 0 for value in wavelengths]
    names: list[str | None] = [None] * len(nanometres)
    for name, (least, nominal, most) in _WAVELENGTHS.items():
        near = [(abs(nm - nominal), i) for i, nm in enumerate(nanometres) if least <= nm < most]
        if near:
            names[min(near)[1]] = name
    return names


def colour_rank(name: str | None) -> int:
    """A product's bands are ordered by this: red, green, blue, near infrared, then the rest."""
    return {"red": 0, "green": 1, "blue": 2, "nir": 3}.get(name or "", 4)


def sensor_in(text: str) -> str | None:
    """The sensor that a file's name or tags mention."""
    return next((name for name, (look, _) in _SENSORS.items() if re.search(look, text, re.I)), None)


def common_names(names: Names, sensor: str | None) -> list[str | None]:
    """With the sensor's numbers, as far as it is known, turned into common names."""
    table = _NUMBERS.get(sensor or "", {})
    return [name and table.get(name, name) for name in names]


def match_bands(model_names: Names, offered: dict[int, str | None]) -> list[int | None]:
    """The number of each of the model's bands among those offered; None where there is none.

    If what is left over on both sides is equally many bands, they are paired in their order,
    unless both of a pair have names.
    """
    numbers = {name: number for number, name in reversed(offered.items()) if name}
    if "nir08" in numbers:  # Landsat's catalogues call its only near infrared so.
        numbers.setdefault("nir", numbers["nir08"])
    chosen = [numbers.get(name or "") for name in model_names]
    unmatched = [place for place, number in enumerate(chosen) if number is None]
    spare = [number for number in offered if number not in chosen]
    if len(unmatched) == len(spare):
        for place, number in zip(unmatched, spare):
            if not (model_names[place] and offered[number]):
                chosen[place] = number
    return chosen
