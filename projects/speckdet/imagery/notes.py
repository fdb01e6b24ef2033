"""Saying what was done about many images in a few lines."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable

logger = logging.getLogger(__name__)

#: A note that starts so says that a result may be wrong, and is logged as a warning.
IN_DOUBT = "check the result:"
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_EXAMPLES = 3


def log_by_kind(notes: Iterable[tuple[str, str]]) -> None:
    """Of (image, note) pairs, one line and three examples for each kind.

    Notes that differ only in their numbers are of one kind.
    """
    kinds = defaultdict(list)
    for image, note in notes:
        kinds[_NUMBER.sub("#", note)].append((image, note))
    for members in sorted(kinds.values(), key=len, reverse=True):
        level = logging.WARNING if members[0][1].startswith(IN_DOUBT) else logging.INFO
        logger.log(level, "%s", _line(members))


def _line(members: list[tuple[str, str]]) -> str:
    first_image, first_note = members[0]
    rest = f" and {len(members) - _EXAMPLES:,} more" if len(members) > _EXAMPLES else ""
    if all(note == first_note for _, note in members):
        return f"{', '.join(image for image, _ in members[:_EXAMPLES])}{rest}: {first_note}."
    others = [
        f"{image} ({', '.join(_NUMBER.findall(note))})" for image, note in members[1:_EXAMPLES]
    ]
    return f"{first_image}: {first_note}. Likewise {', '.join(others)}{rest}."
