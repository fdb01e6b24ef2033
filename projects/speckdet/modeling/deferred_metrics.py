"""Metrics that are read back later, since a GPU stands idle while Python waits for a value."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from detectron2.utils.events import get_event_storage

Measured = tuple[int, list[str], torch.Tensor]  # the step, the names and their values
_unread: list[list[Measured]] = []


def record(scalars: Mapping[str, torch.Tensor]) -> None:
    """Into the event storage: at once, or within `deferring` later. NaN is left out."""
    values = torch.stack([value.detach().float() for value in scalars.values()])
    measured = get_event_storage().iter, list(scalars), values
    if _unread:
        _unread[-1].append(measured)
    else:
        read_back([measured])


@contextmanager
def deferring(measured: list[Measured]) -> Iterator[None]:
    """What is recorded goes into this list, until the caller has it `read_back`."""
    _unread.append(measured)
    try:
        yield
    finally:
        _unread.pop()


def read_back(measured: list[Measured]) -> list[tuple[int, dict[str, float]]]:
    """Waits once, and stores each finite value under its own step. Returns them all."""
    storage = get_event_storage()
    values = iter(torch.cat([tensor for _, _, tensor in measured]).tolist())
    rows = [(step, dict(zip(names, values))) for step, names, _ in measured]
    now = storage.iter
    for storage.iter, row in rows:
        storage.put_scalars(**{name: v for name, v in row.items() if math.isfinite(v)})
    storage.iter = now
    return rows
