"""The program that trains for the page. `teaching/trainer_process.py` is the page's end of it."""

import json
import logging
import os
import sys
import threading
from queue import SimpleQueue
from typing import IO

from speckdet import progress
from speckdet.errors import SpeckDetError
from speckdet.review.review import Review
from speckdet.review.teaching.trainer_process import write_line

#: A round trains for at most this long, so that a slow machine too gives a new model in time. For
#: the first one, the person has to wait.
_SECONDS, _FIRST_SECONDS = 14, 9


class _Forwarding(logging.Handler):
    def __init__(self, replies: IO[str]):
        super().__init__()
        self._replies = replies

    def emit(self, record: logging.LogRecord) -> None:
        task, done, total, _ = record.args  # type: ignore[misc]
        write_line(self._replies, {"task": task, "share": done / max(total, 1)})  # type: ignore


def _read_until_closed(messages: SimpleQueue) -> None:
    for line in sys.stdin:
        messages.put(json.loads(line))
    os._exit(0)


def _serve() -> None:
    messages: SimpleQueue = SimpleQueue()
    threading.Thread(target=_read_until_closed, args=[messages], daemon=True).start()
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints stays out of the replies.
    progress.logger.setLevel(logging.DEBUG)
    progress.logger.propagate = False
    progress.logger.addHandler(_Forwarding(replies))

    import speckdet.review.teaching.rounds  # noqa: F401

    folder, inputs, overrides, device = messages.get()
    review = None
    while True:
        job = messages.get()
        try:
            review = review or Review(folder, inputs, overrides=overrides, device=device)
            if job == "finish":
                review.finish()
            else:
                review.teach(_SECONDS if review.teaching().rounds else _FIRST_SECONDS)
            write_line(replies, {})
        except SpeckDetError as error:
            write_line(replies, {"error": str(error)})


if __name__ == "__main__":
    try:
        _serve()
    except Exception:
        logging.exception("The trainer failed.")
        os._exit(1)  # An ordinary exit would wait for the thread that reads the input.
