"""When a scene was taken, by its metadata or its name. When its file was written says nothing.

A date is text of "2023-06-10", "2023-06" or "2023", as exact as it is known.
"""

import datetime
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import PurePath

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_ENDINGS = "uary|ruary|ch|il|e|y|ust|t|tember|ober|ember"
_PARTS = {
    "Y": r"(?P<year>19[7-9]\d|20[0-3]\d)",
    "y": r"(?P<year>1[5-9]|[23]\d)",
    "M": r"(?P<month>\d\d)",
    "D": r"(?P<day>\d\d)",
    "N": rf"(?<![a-z])(?P<name>{'|'.join(_MONTHS)})(?:{_ENDINGS})?(?![a-z])",
    "d": r"(?P<day>\d\d?)",
    "T": r"(?:\d{4}|\d{6})?",
    "-": "[-_. ]",
    "~": "[-_. ]?",
}
#: The most exact first. Whether 10-06-2023 is in June or October matters little: it is one day.
_SPELLINGS = [
    re.compile(rf"(?<!\d){''.join(_PARTS[letter] for letter in spelling)}(?!\d)", re.I)
    for spelling in (
        "YMDT",
        "Y-M-D",
        "D-M-Y",
        "M-D-Y",
        "d~N~Y",
        "N~d-Y",
        "Y~N~d",
        "N~Y",
        "Y~N",
        "Y~M",
        "yMD",
        "Y",
    )
]
_DAYS = 7
#: A camera's counter, or the easting and northing of a tile in km.
_NUMBERED = re.compile(
    r"^(dji|img|dsc|frame|tile)\W?_?\d|(?<!\d)(?!(?:19|20)\d\d[-_](?:19|20)\d\d)"
    r"[1-9]\d{3}[-_][1-9]\d{3}(?!\d)",
    re.I,
)


def day_in(text: str) -> str | None:
    """The first one. A product's name has its acquisition before its processing."""
    return next(filter(None, (_date(text, spelling) for spelling in _SPELLINGS[:_DAYS])), None)


def _date(text: str, spelling: re.Pattern[str]) -> str | None:
    for found in spelling.finditer(text):
        parts = found.groupdict()
        month = _MONTHS.index(parts["name"].lower()) + 1 if "name" in parts else parts.get("month")
        try:
            day = datetime.date(
                int(parts["year"].rjust(3, "0").rjust(4, "2")),
                int(month or 1),
                int(parts.get("day", 1)),
            )
        except ValueError:
            continue
        return day.isoformat()[: 10 if "day" in parts else 7 if month else 4]
    return None


def dates_in_names(paths: Sequence[PurePath]) -> list[str | None]:
    """By each file's name, else its nearest folder's, up to the one that they all share.

    Numbers such as 2019_01_02 may as well count tiles or frames. So they are a date only if all
    names of the same pattern have one that is spelled so.
    """
    homes = list({path.parent.parts for path in paths})
    common = takewhile(lambda level: len(set(level)) == 1, zip(*homes))
    shared = max(len(list(common)) - 1, 0)
    folders = {home: home[shared:][::-1] for home in homes}
    names = list({name for own in folders.values() for name in own})
    dated = dict(zip(names, _dates(names)))
    nearest = {home: next(filter(None, map(dated.get, folders[home])), None) for home in homes}
    by_name = _dates([path.stem for path in paths])
    return [own or nearest[path.parent.parts] for path, own in zip(paths, by_name)]


def _dates(names: Sequence[str]) -> list[str | None]:
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[re.sub(r"\d+", "#", name)].append(name)
    dates: dict[str, str | None] = {}
    for group in alike.values():
        fitting = (s for s in _SPELLINGS if all(_date(name, s) for name in group))
        spelling = next(fitting, None)
        if spelling and _is_a_count(group, spelling):  # A year may still stand before the count.
            spelling = None if spelling is _SPELLINGS[-1] else _SPELLINGS[-1]
        if spelling:
            dates |= {name: _date(name, spelling) for name in group}
    return [dates.get(name) for name in names]


def _is_a_count(names: Sequence[str], spelling: re.Pattern[str]) -> bool:
    """Rows and columns of tiles are counted from 1, and a camera's frames follow each other."""
    found = [match for name in names if (match := spelling.search(name))]
    if "month" not in spelling.groupindex:
        return "name" not in spelling.groupindex and all(map(_NUMBERED.search, names))
    if len(found[0]["year"]) == 2:
        numbers = sorted({int(match[0]) for match in found})
        return len(numbers) == 1 or any(b - a == 1 for a, b in pairwise(numbers))
    if "day" not in spelling.groupindex or not all(
        re.fullmatch(r"\d{4}_\d\d_\d\d", m[0]) for m in found
    ):
        return False
    cells = {(int(match["month"]), int(match["day"])) for match in found}
    rows, columns = map(max, zip(*cells))
    return len(cells) > 1 and len(cells) == rows * columns


def same_date(first: str, second: str) -> bool:
    """As far as both are known."""
    return first.startswith(second) or second.startswith(first)
