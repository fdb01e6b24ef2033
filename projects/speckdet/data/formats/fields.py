"""Numbers and flags, as label files spell them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

#: A true value in a field of one of these names marks an ignored region.
IGNORE_FIELDS = ("ignore", "iscrowd", "difficult")
#: Spreadsheets write these in their own language.
_YES = {"true", "yes", "y", "t", "wahr", "ja", "vrai", "oui", "verdadero", "vero"}
_NO = {
    "",
    "none",
    "nan",
    "unspecified",
    "false",
    "no",
    "n",
    "f",
    "falsch",
    "nein",
    "faux",
    "non",
    "falso",
}


def numbers(values: Iterable[Any]) -> list[float]:
    """Raises ValueError, naming the value, unless all are finite numbers."""
    parsed = []
    for value in values:
        try:
            parsed.append(float(value))
        except (TypeError, ValueError, OverflowError):
            message = f"{str(value)[:40]!r} is not a number."
            if "," in str(value):
                message += " Write decimals with a point, and no thousands mark."
            raise ValueError(message) from None
        if not math.isfinite(parsed[-1]):
            raise ValueError(f"{value!r} is not a finite number.")
    return parsed


def flag(value: Any) -> bool:
    """A yes or no, as label files spell it."""
    text = str(value).strip().lower()
    if text in _YES or text in _NO:
        return text in _YES
    try:
        return float(text) != 0
    except ValueError:
        raise ValueError(
            f"its mark for {' or '.join(IGNORE_FIELDS)} is {text[:40]!r}. Write true or false."
        ) from None


def centred(x: float, y: float, width: float, height: float) -> Sequence[float]:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def turned(
    box: Sequence[float], degrees: float, pivot: Sequence[float] | None = None
) -> Sequence[float]:
    """The outline of a box that is turned clockwise on the screen, by default about its centre."""
    if not degrees % 360:
        return box
    x0, y0, x1, y1 = box
    px, py = pivot or ((x0 + x1) / 2, (y0 + y1) / 2)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = [(x - px, y - py) for x, y in ((x0, y0), (x1, y0), (x1, y1), (x0, y1))]
    return [
        round(v, 6) for x, y in corners for v in (px + x * cos - y * sin, py + x * sin + y * cos)
    ]


def class_text(value: Any) -> str | None:
    """A class as it is meant: the code 7.0 is "7". None if the field is empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip() or None


def plain(name: str) -> str:
    """A header or a field's name, without its case, spaces and punctuation. A % stays."""
    return re.sub(r"[^\w%]|_", "", name.lower())
