"""The page's end of the process that trains for it, which runs `review/trainer.py`.

They exchange lines of JSON. The first names the review, and each later one a job. The results go
through the review's folder. The process ends as soon as its input closes, so it can't outlive the
one that started it, however that ends.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from speckdet.errors import SpeckDetError


class TrainerProcess:
    def __init__(
        self, folder: Path, inputs: Sequence[str | Path], overrides: Sequence[str], device: str
    ):
        """It loads PyTorch at once, and opens the review for its first job."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "speckdet.review.trainer"],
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
            write_line(self._process.stdin, message)


def write_line(file: IO[str], message: Any) -> None:
    file.write(json.dumps(message) + "\n")
    file.flush()
