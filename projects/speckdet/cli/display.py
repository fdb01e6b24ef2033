"""Logs and progress on standard error; results on standard output."""

import json
import logging
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)

from speckdet import progress
from speckdet.structures.sizes import SIZE_NAMES

#: In a log file, a task reports at most this often.
LOG_SECONDS = 15
#: The others are those of Detectron2's writers, hooks and evaluators.
_SHOWN = ("speckdet", "detectron2.utils.events", "detectron2.engine.hooks", "detectron2.evaluation")
_BOX_TABLES = [
    ["AP", "AP50", "AP75", *(f"AP{size}" for size in SIZE_NAMES)],
    ["AR1", "AR100", "AR1500", *(f"AR{size}" for size in SIZE_NAMES)],
    ["oLRP", "oLRP_loc", "oLRP_FP", "oLRP_FN"],
]
_COUNTING_ROWS = {
    "precision": "precision",
    "recall": "recall",
    "F1": "F1",
    "count_error": "count error %",
    "position_error": "position error px",
    "hits": "hits",
    "false_alarms": "false alarms",
    "misses": "misses",
}


class _Display(logging.Handler):
    """Bars on a terminal, plain lines elsewhere. Of several processes, the first speaks for all."""

    def __init__(self) -> None:
        super().__init__(logging.DEBUG if first_process() else logging.ERROR)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
        )
        self._bar_of: dict[str, TaskID] = {}
        #: Per task: when it began, how much was done by then, and when it last reported.
        self._clock: dict[str, tuple[float, int, float]] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == progress.logger.name:
            show = self._move_bar if sys.stderr.isatty() else self._write_line
            show(*record.args)  # type: ignore[misc]
        elif record.levelno >= logging.INFO:
            prefix = "error: " if record.levelno >= logging.ERROR else ""
            print(prefix + record.getMessage(), file=sys.stderr)

    def close(self) -> None:
        if self._bar_of:
            self._bars.stop()
        super().close()

    def _move_bar(self, task: str, done: int, total: int, detail: str) -> None:
        if task not in self._bar_of:
            self._bars.start()
            self._bar_of[task] = self._bars.add_task(
                task, total=total, completed=done, detail=detail
            )
        self._bars.update(self._bar_of[task], completed=done, detail=detail)
        if done == total:
            self._bars.remove_task(self._bar_of.pop(task))
            if not self._bar_of:
                self._bars.stop()

    def _write_line(self, task: str, done: int, total: int, detail: str) -> None:
        now = time.monotonic()
        began, first, reported = self._clock.setdefault(task, (now, done, now))
        if done == total:
            del self._clock[task]
        elif now - reported >= LOG_SECONDS and done > first:
            self._clock[task] = began, first, now
            left = timedelta(seconds=round((now - began) * (total - done) / (done - first)))
            line = f"{task}: {done}/{total}, {left} left"
            print(f"{line}, {detail}" if detail else line, file=sys.stderr)


def first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def showing_logs() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in _SHOWN]
    handler = _Display()
    for logger in loggers:
        logger.setLevel(logging.DEBUG)
        logger.addHandler(handler)
    # Detectron2 logs a traceback for every error that it passes on, ours included.
    logging.getLogger("detectron2").addHandler(logging.NullHandler())
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
        handler.close()


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, allow_nan=False))


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """The first column is text, and the rest are figures."""

    def text(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:z.1f}"
        if isinstance(value, int):
            return f"{value:,}"
        return "-" if value is None else value

    table = [[text(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table)]
    for first, *rest in table:
        cells = [cell.rjust(width) for cell, width in zip(rest, widths[1:])]
        print("  ".join([first.ljust(widths[0]), *cells]).rstrip())
    print()


def print_scores(metrics: dict[str, Any]) -> None:
    if metrics.get("shape") == "point":
        print(f"Points, matched one to one within {metrics['match_distance']:g} px.\n")
        tables = [["AP"]]
        columns = ["AP", "best_F1"]
    else:
        if "shape" in metrics:
            print("Oriented boxes, matched by rotated IoU.\n")
        tables = _BOX_TABLES
        columns = ["AP", "AP50", "oLRP"]
    for keys in tables:
        print_table(["", *keys], [["all", *(metrics[key] for key in keys)]])
    print_table(
        ["class", *columns, "at score"],
        [
            [name, *(row[key] for key in columns), row["threshold"] and f"{row['threshold']:.3f}"]
            for name, row in metrics["classes"].items()
        ],
    )


def print_evaluation(metrics: dict[str, Any], threshold: float | None = None) -> None:
    """With the scores for people who count, and the mistakes."""
    if not first_process():
        return
    if metrics["caution"]:
        print(metrics["caution"], end="\n\n")
    print_scores(metrics)
    where = "the model's thresholds" if threshold is None else f"a score of {threshold:g}"
    intervals = {
        key: f"{ends[0]:z.1f} to {ends[1]:z.1f}" if ends else None
        for key, ends in metrics["intervals"].items()
    }
    print_table(
        [f"at {where}", "score", "95 % interval"],
        [
            [name, metrics[key], intervals.get(key, "")]
            for key, name in _COUNTING_ROWS.items()
            if key in metrics
        ],
    )
    ap = "AP" if metrics.get("shape") == "point" else "AP50"
    print_table(
        ["mistake", "count", f"cost in {ap}"],
        [
            [kind.replace("_", " "), row["count"], row["AP_cost"]]
            for kind, row in metrics["mistakes"].items()
        ],
    )
