"""Forked processes that make a run's batches in turn.

PyTorch's `DataLoader` passes each tensor through /dev/shm and a file descriptor of its own, and
hangs when either runs out. Here a worker holds one pipe, and ends when that closes.
"""

import multiprocessing
import signal
import traceback
from collections.abc import Callable, Generator
from contextlib import suppress
from itertools import count, cycle
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from pickle import dumps, loads
from typing import Any, TypeVar

import cv2
import torch

from speckdet.errors import SpeckDetError

T = TypeVar("T")
#: How many results of one worker may be made and not yet used up.
AHEAD = 2


def in_workers(make: Callable[[int], T], start: int, workers: int) -> Generator[T, None, None]:
    """`make(start)`, `make(start + 1)` and so on. The workers are forked when the first is asked
    for. A worker begins on number n only once the one after n - AHEAD * workers has been asked for.
    """
    if not workers:
        yield from map(make, count(start))
    context = multiprocessing.get_context("fork")
    pipes = list[Any]()
    processes = list[Any]()
    # This also runs at exit, before Python would wait for workers that ignore its SIGTERM.
    stop = Finalize(None, _stop, (processes, pipes), exitpriority=0)
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # A fork has none of its parent's threads, and would wait for them.
    try:
        for number in range(workers):
            ours, other = context.Pipe()
            pipes.append(ours)
            steps = count(start + number, workers)
            processes.append(
                context.Process(target=_work, args=(make, steps, other, pipes), daemon=True)
            )
            processes[-1].start()
            other.close()
        cv2.setNumThreads(threads)
        for pipe, process in cycle(zip(pipes, processes)):
            try:
                result = loads(pipe.recv_bytes())
            except (EOFError, ConnectionError):
                process.join()
                raise SpeckDetError(
                    f"A loader process ended with status {process.exitcode}. If the system killed "
                    "it for lack of memory, lower dataloader.workers or "
                    "dataloader.cache_megabytes. Add --resume to go on."
                ) from None
            if isinstance(result, Exception):
                raise result
            yield result
            with suppress(ConnectionError):  # Its next turn reports that.
                pipe.send_bytes(b"")
    finally:
        stop()


def _stop(processes: list[Any], pipes: list[Any]) -> None:
    for process in processes:
        process.kill()
        process.join()
    for pipe in pipes:
        pipe.close()


def _work(make: Callable[[int], object], steps: count, pipe: Connection, others: list[Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # The trainer needs it until it has saved.
        signal.signal(number, signal.SIG_IGN)
    for other in others:
        other.close()
    torch.set_num_threads(1)
    with suppress(EOFError, ConnectionError):
        for made, step in enumerate(steps):
            if made >= AHEAD:
                pipe.recv_bytes()
            try:
                result = make(step)
            except SpeckDetError as error:
                result = error
            except Exception:  # A fault in a mapper, perhaps. Its traceback doesn't travel.
                result = RuntimeError(f"In a loader process:\n{traceback.format_exc()}")
            pipe.send_bytes(dumps(result))
