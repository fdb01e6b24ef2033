"""How teaching is going."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speckdet.data.discovery.review_record import Round
from speckdet.review.journal import Journal

#: So many of the last windows are recent.
_RECENT = 10
#: Before so many windows, the figures swing too much to show a trend.
_LEAST_WINDOWS = 30
#: The last third of the windows has to have raised the expected F1 by this much.
_LEAST_GAIN = 0.015


class TeachingStatus(NamedTuple):
    #: The finished windows, and their objects by class.
    windows: int
    objects: dict[str, int]
    rounds: int
    #: Over recent windows: the share of the proposals that were right, and of the objects that
    #: were proposed. None without any.
    right: float | None
    found: float | None
    #: For each round that had corrections to go by: its windows, and the F1 from 0 to 1 that it
    #: is expected to have on the whole ground.
    history: list[tuple[int, float]]
    #: Whether more windows have stopped raising that.
    levelled_off: bool
    #: Whether the latest model has not learned from all windows as they are now.
    behind: bool
    #: Whether the latest model came from `finish`.
    finished: bool
    #: Whether it has yet to search all the ground, which counting needs.
    unmapped: bool
    #: Whether no window is saved, and nothing was learned from one.
    untouched: bool


def status_of(journal: Journal, classes: Sequence[str]) -> TeachingStatus:
    entries = journal.finished_windows()
    objects = Counter(name for entry in entries for name in entry.names)
    recent = [entry for entry in entries if entry.verdicts is not None][-_RECENT:]
    shown = [verdict for entry in recent for verdict in entry.verdicts or () if verdict.was_shown]
    hits = sum(verdict.is_real for verdict in shown)
    recent_objects = sum(len(entry.names) for entry in recent)
    last = journal.rounds[-1] if journal.rounds else None
    history = _history(journal.rounds)
    return TeachingStatus(
        windows=len(entries),
        objects={name: objects[name] for name in classes},
        rounds=len(journal.rounds),
        right=hits / len(shown) if shown else None,
        found=min(hits / recent_objects, 1) if recent_objects else None,
        history=history,
        levelled_off=has_levelled_off(history),
        behind=bool(objects) and (last is None or last.revision != journal.revisions.total()),
        finished=bool(last and last.is_final),
        unmapped=journal.has_newer_model,
        untouched=not (last or any(entry.state != "open" for entry in journal.entries.values())),
    )


def has_levelled_off(history: Sequence[tuple[int, float]]) -> bool:
    """Compares the last third of the windows with the third before."""
    if not history or history[-1][0] < _LEAST_WINDOWS:
        return False
    windows, agreements = np.transpose(history)
    thirds = np.ceil(3 * windows / windows[-1])
    before = agreements[thirds == 2]
    return bool(len(before) and agreements[thirds == 3].mean() - before.mean() < _LEAST_GAIN)


def _history(rounds: Sequence[Round]) -> list[tuple[int, float]]:
    by_windows = {each.windows: each.agreement for each in rounds if each.agreement is not None}
    return sorted(by_windows.items())
