"""Progress as log records, so that the library prints nothing and the caller picks the display."""

import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
logger = logging.getLogger(__name__)


def report(task: str, done: int, total: int, detail: str = "") -> None:
    logger.debug("%s %d/%d %s", task, done, total, detail)


def track(items: Iterable[T], task: str, total: int) -> Iterator[T]:
    report(task, 0, total)
    for done, item in enumerate(items, start=1):
        yield item
        report(task, done, total)
