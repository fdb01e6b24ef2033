"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class SpeckDetError(Exception):
    """Something the user can put right. Its message names the file, the cause and the remedy."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no choice is close."""
    close = get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""


class Interrupted(KeyboardInterrupt):
    """Work stopped in good order because of a signal."""

    def __init__(self, message: str, signal: int):
        super().__init__(message)
        self.signal = signal
