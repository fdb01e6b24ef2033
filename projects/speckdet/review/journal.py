"""All that a person has done in a review, as lines that are only ever added."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path

import msgspec
from filelock import FileLock

from speckdet.data.discovery.review_record import (
    JOURNAL,
    Adopted,
    Drawn,
    Entry,
    Event,
    Round,
    Started,
    Thresholds,
    decode_events,
)
from speckdet.errors import SpeckDetError
from speckdet.files import write_bytes


@lru_cache(16)
def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder / ".lock")


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Keeps other processes and threads from writing to a review meanwhile."""
    try:
        with _lock_of(folder):
            yield
    except OSError as error:
        raise SpeckDetError(
            f"{folder} could not be written to: {error.strerror}. What was saved before is safe. "
            "Free some space or check the folder, and try again."
        ) from error


def start_journal(folder: Path, review_id: str) -> None:
    write_bytes(folder / JOURNAL, _line(Started(review_id)))


def holds_work(folder: Path) -> bool:
    """Whether anything would be lost by starting the review again."""
    path = folder / JOURNAL
    events, _ = decode_events(path.read_bytes() if path.exists() else b"", folder)
    states = {event.window: event.state for event in events if isinstance(event, Entry)}
    has_windows = any(state != "open" for state in states.values())
    return has_windows or any(isinstance(event, Round | Drawn) for event in events)


class Journal:
    """The state that the lines add up to. Several processes may each have one."""

    def __init__(self, folder: Path, review_id: str, thresholds: list[float]):
        self._folder = folder
        self._path = folder / JOURNAL
        self._first_line = _line(Started(review_id))
        self._length = len(self._first_line)
        self.thresholds = thresholds
        self.drawn = False
        #: By window, of those that are done or skipped, oldest first.
        self.entries: dict[int, Entry] = {}
        self.revisions = Counter[int]()
        #: Each change that can be taken back: the window, and its entry before.
        self.changes: list[tuple[int, Entry | None]] = []
        #: By window: the digest of what was last read from a GeoPackage.
        self.imported: dict[int, str] = {}
        #: It rises whenever a reviewed window changes, and not when one is added.
        self.rewrites = 0
        self.rounds: list[Round] = []
        self.adopted: Adopted | None = None
        self.refresh()

    @property
    def has_newer_model(self) -> bool:
        """Whether teaching has made one since that whose candidates cover all the ground."""
        return len(self.rounds) > (self.adopted.round if self.adopted else 0)

    def finished_windows(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.state == "done"]

    def refresh(self) -> None:
        """Reads the lines that were added since the last time."""
        if not self._new_lines():
            return
        # A writer takes its line back if the disk fails, so only what is read under the lock holds.
        # A folder that is read-only can't be locked.
        with writing(self._folder) if os.access(self._folder, os.W_OK) else nullcontext():
            events, length = decode_events(self._new_lines(), self._folder)
        self._length += length
        for event in events:
            self._apply(event)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Within this, the state is up to date, and `append` may be called."""
        with writing(self._folder):
            self.refresh()
            yield

    def append(self, event: Event) -> None:
        """It is on the disk when this returns. If it fails, nothing has changed."""
        line = _line(event)
        try:
            with self._path.open("r+b") as file:
                file.truncate(self._length)  # A killed process may have left half a line.
                file.seek(self._length)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                os.truncate(self._path, self._length)
            raise
        self._length += len(line)
        self._apply(event)

    def _new_lines(self) -> bytes:
        try:
            with self._path.open("rb") as file:
                is_ours = file.readline() == self._first_line
                size = file.seek(0, os.SEEK_END)
                file.seek(self._length)
                lines = file.read()
        except OSError as error:
            raise SpeckDetError(f"{self._path}: {error.strerror}. Put it back.") from error
        if not is_ours:
            raise SpeckDetError(
                f"{self._folder} has been started again, with other scenes or another model. "
                "Open it again."
            )
        if size < self._length:
            raise SpeckDetError(
                f"{self._path} has lost lines since it was read. Open the review again."
            )
        return lines

    def _apply(self, event: Event) -> None:
        if isinstance(event, Thresholds):
            self.thresholds = event.thresholds
        elif isinstance(event, Drawn):
            self.drawn = True
        elif isinstance(event, Round):
            self.rounds.append(event)
        elif isinstance(event, Adopted):
            self.adopted = event
            self.thresholds = event.thresholds
        elif isinstance(event, Entry):
            before = self.entries.pop(event.window, None)
            if event.state != "open":
                self.entries[event.window] = event
            self.revisions[event.window] += 1
            if before:
                self.rewrites += 1
            if event.undo:
                del self.changes[-1:]
            else:
                self.changes.append((event.window, before))
                if event.imported:
                    self.imported[event.window] = event.imported


def _line(event: Event) -> bytes:
    return msgspec.json.encode(event) + b"\n"
