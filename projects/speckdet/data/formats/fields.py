"""Numbers and flags, as label files spell them."""

import math
from collections.abc import Iterable
from typing import Any


def numbers(values: Iterable[Any]) -> list[float]:
    """Raises ValueError, naming the value, unless all are finite numbers."""
    parsed = []
    for value in values:
        try:
            parsed.append(float(value))
        except (TypeError, ValueError, OverflowError):
            hint = " Write decimals with a point, and no thousands mark." * ("," in str(value))
            raise ValueError(f"{str(value)[:40]!r} is not a number.{hint}") from None
        if not math.isfinite(parsed[-1]):
            raise ValueError(f"{value!r} is not a finite number.")
    return parsed


def flag(value: Any) -> bool:
    """A yes or no, as label files spell it."""
    text = str(value).strip().lower()
    if text in ("", "none", "nan", "false", "no", "unspecified"):
        return False
    return text in ("true", "yes") or numbers([text])[0] != 0
