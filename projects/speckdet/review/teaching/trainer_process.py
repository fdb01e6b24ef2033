"""The process that trains for the page, and the page's end of it.

They exchange lines of JSON. The first names the review, and each later one a job. The results go
through the review's folder. The process ends as soon as its input closes, so it can't outlive the
one that started it, however that ends.
"""

import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

from speckdet import progress
from speckdet.errors import SpeckDetError

#: A round trains for at most this long, so that a slow machine too gives a new model in time. For
#: the first one, the person has to wait.
_SECONDS, _FIRST_SECONDS = 14, 9


class TrainerProcess:
    def __init__(
        self, folder: Path, inputs: Sequence[str | Path], overrides: Sequence[str], device: str
    ):
        """It loads PyTorch at once, and opens the review for its first job."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C is for the server.
        )
        self.pid = self._process.pid
        self._send([str(folder), list(map(str, inputs)), list(overrides), device])

    def run(self, job: str, watch: Callable[[str, float], None]) -> None:
        """`job` is "round" or "finish". `watch` is told each task, and the share that is done."""
        self._send(job)
        for line in self._process.stdout or ():
            message = json.loads(line)
            if "error" in message:
                raise SpeckDetError(message["error"])
            if "task" not in message:
                return
            watch(message["task"], message["share"])
        status = self._process.wait()
        cause = "was killed, perhaps for lack of memory" if status < 0 else "failed"
        raise SpeckDetError(f"Its process {cause}. The terminal may say more.")

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def kill(self) -> None:
        """All that it writes appears whole or not at all."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()

    def _send(self, message: Any) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):  # It has ended, which reading from it then shows.
            _write(self._process.stdin, message)


class _Forwarding(logging.Handler):
    def __init__(self, replies: IO[str]):
        super().__init__()
        self._replies = replies

    def emit(self, record: logging.LogRecord) -> None:
        task, done, total, _ = record.args  # type: ignore[misc]
        _write(self._replies, {"task": task, "share": done / max(total, 1)})  # type: ignore


def _write(file: IO[str], message: Any) -> None:
    file.write(json.dumps(message) + "\n")
    file.flush()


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
    from speckdet.review.review import Review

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
            _write(replies, {})
        except SpeckDetError as error:
            _write(replies, {"error": str(error)})


if __name__ == "__main__":
    try:
        _serve()
    except Exception:
        logging.exception("The trainer failed.")
        os._exit(1)  # An ordinary exit would wait for the thread that reads the input.
