"""Arrays that forked processes share. None uses /dev/shm, which is tiny in Docker."""

import mmap
import os
import shutil
import socket
import tempfile
from typing import IO

import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.machine import from_all_processes, place_in_group


def shared_bytes(size: int) -> np.ndarray:
    """Zeros, which take no memory until they are written."""
    return np.frombuffer(mmap.mmap(-1, max(size, 1)), np.uint8)


def disk_room() -> int:
    """The bytes that `disk_bytes` may have: half of what is free, on the fullest machine."""
    return min(from_all_processes(shutil.disk_usage(tempfile.gettempdir()).free // 2))


def disk_bytes(size: int) -> np.ndarray:
    """Zeros in a temporary file, which a run's processes on one machine share. All must call this.

    The system keeps in memory what it has room for. The file has no name once it is mapped, so it
    is gone however the run ends.
    """
    with tempfile.NamedTemporaryFile(prefix="speckdet-") as file:
        files = from_all_processes((socket.gethostname(), file.name))
        host = files[place_in_group()[0]][0]
        # Two containers may have one name.
        first = next(name for other, name in files if other == host and os.access(name, os.W_OK))
        if first == file.name:
            _allocate(file, size)
        from_all_processes(None)
        array = np.memmap(first, np.uint8, "r+", shape=size)
        from_all_processes(None)
    return np.asarray(array)


def _allocate(file: IO[bytes], size: int) -> None:
    try:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # Else a disk that fills up would kill the run.
            os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        raise SpeckDetError(
            f"The cache of decoded images, {size >> 20} MB, can't be written to "
            f"{tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to another disk, or lower "
            "dataloader.disk_cache_megabytes."
        ) from error
