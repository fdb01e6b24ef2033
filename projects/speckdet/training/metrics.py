"""A run's measurements: JSON lines, TensorBoard events and progress."""

import json
import logging
import math
from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from statistics import fmean, median

from detectron2.engine import HookBase, PeriodicWriter
from detectron2.utils.events import EventWriter, TensorboardXWriter, get_event_storage
from fvcore.common.history_buffer import HistoryBuffer

from speckdet import progress
from speckdet.files import write_bytes
from speckdet.model_files.metrics_file import METRICS_NAME, read_metrics

logger = logging.getLogger(__name__)
_TRIAL_SECONDS = 5


class MetricsWriter(EventWriter):
    """Writes each scalar's mean since it was last written. One that is not to be smoothed, such
    as a score, gets its latest value, at its own step. Detectron2's writer serves TensorBoard.
    """

    def __init__(self, folder: Path):
        self._folder = folder
        self._written: dict[str, int] = {}
        self._board: TensorboardXWriter | None = None

    def write(self) -> None:
        storage = get_event_storage()
        rows: dict[int, dict[str, float]] = defaultdict(dict)
        new = {
            name: self._unwritten(name, history) for name, history in storage.histories().items()
        }
        if not (steps := [step for entries in new.values() for _, step in entries]):
            return
        self._board = self._board or self._start(min(steps))
        self._board.write()
        for name, entries in new.items():
            if finite := [entry for entry in entries if math.isfinite(entry[0])]:
                if storage.smoothing_hints()[name]:
                    rows[max(steps)][name] = fmean(value for value, _ in finite)
                else:
                    rows[finite[0][1]][name] = finite[0][0]
        with (self._folder / METRICS_NAME).open("a") as file:
            for step, row in sorted(rows.items()):
                file.write(json.dumps({"iteration": step, **row}) + "\n")

    def _unwritten(self, name: str, history: HistoryBuffer) -> list[tuple[float, int]]:
        """Values and their steps, the latest first."""
        since = self._written.get(name, -1)
        self._written[name] = history.values()[-1][1]
        return list(takewhile(lambda entry: entry[1] > since, reversed(history.values())))

    def close(self) -> None:
        if self._board:
            self._board.close()

    def _start(self, step: int) -> TensorboardXWriter:
        """Steps past the checkpoint have been taken again."""
        kept = [row for row in read_metrics(self._folder) if row["iteration"] < step]
        lines = "".join(json.dumps(row) + "\n" for row in kept)
        write_bytes(self._folder / METRICS_NAME, lines.encode())
        return TensorboardXWriter(str(self._folder / "tensorboard"), purge_step=step)


class WriteMetrics(PeriodicWriter):
    """Every `period` steps, and on validation."""

    def after_step(self) -> None:
        if self.trainer.storage.latest().get("val/AP", (0, -1))[1] != self.trainer.iter:
            return super().after_step()
        for writer in self._writers:
            writer.write()


class ShowProgress(HookBase):
    def __init__(self, period: int):
        self._period = period
        self._detail = ""
        self._estimated = False

    def before_train(self) -> None:
        progress.report("Training", self.trainer.start_iter, self.trainer.max_iter)

    def after_step(self) -> None:
        done = self.trainer.iter + 1
        if not self._estimated:
            self._estimate(done)
        if done % self._period == 0:
            loss = self.trainer.storage.history("total_loss").avg(self._period)
            self._detail = f"loss {loss:.3f}"
        progress.report("Training", done, self.trainer.max_iter, self._detail)

    def _estimate(self, done: int) -> None:
        """After a few seconds, by the later steps. The first ones fill caches."""
        history = self.trainer.storage.histories().get("time")
        seconds = [value for value, _ in history.values()] if history else []
        if len(seconds) > 2 and sum(seconds) > _TRIAL_SECONDS:
            left = median(seconds[len(seconds) // 2 :]) * (self.trainer.max_iter - done)
            logger.info("Training will take %s, apart from any validation.", rough_duration(left))
            self._estimated = True


def rough_duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"about {seconds / length:.0f} {unit}"
    return "about a minute" if seconds > 40 else "under a minute"
