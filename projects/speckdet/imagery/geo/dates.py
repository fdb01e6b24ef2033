"""Dates and times in text. In a name they only group and label: the number may as well count tiles.

A date is text of "2023-06-10", "2023-06" or "2023", as exact as it is known.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import PurePath

_YEAR = r"(?:19[7-9]\d|20[0-3]\d)"
#: Each pattern's groups, and how `strptime` reads them. The most exact come first.
_DAYS = [
    (rf"({_YEAR})(\d\d)(\d\d)(?:\d{{4}}|\d{{6}})?", "%Y %m %d"),
    (rf"({_YEAR})[-_. ](\d\d?)[-_. ](\d\d?)", "%Y %m %d"),
    (rf"(\d\d)[-_. ](\d\d)[-_. ]({_YEAR})", "%d %m %Y"),
    (rf"(\d\d)[-_. ](\d\d)[-_. ]({_YEAR})", "%m %d %Y"),
    (rf"(\d\d?)[-_. ]?([A-Za-z]{{3}})[-_. ]?({_YEAR})", "%d %b %Y"),
]
_DATES = [
    *_DAYS,
    (rf"({_YEAR})[-_. ](\d\d)", "%Y %m"),
    (r"(1[5-9]|[23]\d)(\d\d)(\d\d)", "%y %m %d"),
    (rf"({_YEAR})", "%Y"),
]
_TIME = rf"({_YEAR})-?(\d\d)-?(\d\d)[-_T ]?(\d\d)[-:]?(\d\d)(?:[-:]?(\d\d))?"


def day_in(text: str) -> str | None:
    """The first one. A product's name has its acquisition before its processing."""
    return _first_date(text, _DAYS)


def time_in(text: str) -> datetime | None:
    times = _matches(text, _TIME, "%Y %m %d %H %M %S")
    return times[0].replace(tzinfo=UTC) if times else None


def dates_in_names(paths: Sequence[PurePath]) -> list[str | None]:
    """By each file's name, else its nearest folder's, up to the one that they all share."""
    levels = zip(*(path.parent.parts for path in paths))
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    dates = []
    for path in paths:
        names = [path.stem, *reversed(path.parent.parts[max(shared - 1, 0) :])]
        dates.append(next(filter(None, (_first_date(name, _DATES) for name in names)), None))
    return dates


def same_date(first: str, second: str) -> bool:
    """As far as both are known."""
    return first.startswith(second) or second.startswith(first)


def _first_date(text: str, spellings: Sequence[tuple[str, str]]) -> str | None:
    for pattern, layout in spellings:
        if times := _matches(text, pattern, layout):
            return "-".join(times[0].date().isoformat().split("-")[: layout.count("%")])
    return None


def _matches(text: str, pattern: str, layout: str) -> list[datetime]:
    times = []
    for match in re.finditer(rf"(?<!\d){pattern}(?!\d)", text):
        with suppress(ValueError):
            times.append(datetime.strptime(" ".join(match.groups("0")), layout))
    return times
