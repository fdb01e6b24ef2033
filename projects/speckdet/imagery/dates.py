"""When a scene was taken, by its metadata or its name. When its file was written says nothing.

A date is text of "2023-06-10", "2023-06" or "2023", as exact as it is known.
"""

import datetime
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?:\d{4}|\d{6})?(?!\d)")
_MONTH = re.compile(r"(?<!\d)((?:19|20)\d\d)-(0[1-9]|1[0-2])(?![-\d])")
_YEARS = range(1970, 2047)  # 2048 is a tile's size.


def day_in(text: str) -> str | None:
    """The first one. A product's name has its acquisition before its processing."""
    for year, _, month, day in _DAY.findall(text):
        try:
            return datetime.date(int(year), int(month), int(day)).isoformat()
        except ValueError:
            continue
    return None


def dates_in_names(paths: Sequence[PurePath]) -> list[str | None]:
    """By each file's name, else its folder's.

    A number such as 2019 may as well count tiles or frames. So it is a year only if every name of
    the same pattern has a year in that place.
    """
    numbers = [re.findall(r"\d+", path.stem) for path in paths]
    patterns = [re.sub(r"\d+", "#", path.stem) for path in paths]
    always_a_year: dict[tuple[str, int], bool] = defaultdict(lambda: True)
    for pattern, own in zip(patterns, numbers):
        for place, number in enumerate(own):
            always_a_year[pattern, place] &= len(number) == 4 and int(number) in _YEARS
    dates = []
    for path, pattern, own in zip(paths, patterns, numbers):
        month = _MONTH.search(path.stem)
        year = next((n for place, n in enumerate(own) if always_a_year[pattern, place]), None)
        folder = path.parent.name
        in_folder = day_in(folder) or (folder if re.fullmatch(r"(199|20[0-3])\d", folder) else None)
        dates.append(day_in(path.stem) or (month and month[0]) or year or in_folder)
    return dates


def same_date(first: str, second: str) -> bool:
    """As far as both are known."""
    return first.startswith(second) or second.startswith(first)
