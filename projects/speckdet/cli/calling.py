"""Calling the public functions from the command line."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from inspect import signature
from typing import TypeVar

from speckdet.machine import launched

T = TypeVar("T")


def call(function: Callable[..., T], args: Namespace) -> T:
    """Each flag is stored under the name of its argument."""
    return function(**{name: getattr(args, name) for name in signature(function).parameters})


def other_processes(device: str) -> AbstractContextManager[None]:
    if not launched():
        return nullcontext()
    from speckdet.training.distributed import process_group  # Only this needs torch.

    return process_group(device)
