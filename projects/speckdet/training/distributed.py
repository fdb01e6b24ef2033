"""Several processes, on PyTorch's own engine: NCCL on GPUs, gloo on CPUs."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import urlparse

import torch
import torch.distributed as dist
from detectron2.utils import comm

from speckdet.errors import Interrupted, SpeckDetError
from speckdet.machine import launched
from speckdet.modeling.devices import choose_device
from speckdet.words import counted


def launch(
    command: Sequence[str], processes: int, machines: int, machine_rank: int, url: str
) -> None:
    """Run `python *command` under torchrun, which passes signals on and ends all if one fails."""
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    host, port = _address(url, machines)
    flags = {
        "nproc-per-node": processes,
        "nnodes": machines,
        "node-rank": machine_rank,
        "master-addr": host,
        "master-port": port,
    }
    try:
        run.run(run.parse_args([*(f"--{key}={value}" for key, value in flags.items()), *command]))
    except SignalException as error:
        raise Interrupted("Stopped. Add --resume to go on.", error.sigval) from error
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        raise SpeckDetError(
            f"Process {rank} ended with status {failure.exitcode}, so all were stopped. Its own "
            "message, if it left one, is above."
        ) from error


@contextmanager
def process_group(device: str = "auto") -> Iterator[None]:
    """Join the other processes, if torchrun started this one."""
    if not launched():
        yield
        return
    on_gpu = device != "cpu" and torch.cuda.is_available()
    if on_gpu:
        if (count := torch.cuda.device_count()) < int(os.environ.get("LOCAL_WORLD_SIZE", 1)):
            raise SpeckDetError(f"This machine has {counted(count, 'GPU')}. Lower --num-gpus.")
        torch.cuda.set_device(choose_device("cuda"))
    # Gloo announces each group on standard output, where only the result belongs.
    output = os.dup(1)
    os.dup2(2, 1)
    dist.init_process_group("nccl" if on_gpu else "gloo")
    comm.all_gather(None)  # Beside NCCL, Detectron2 opens a gloo group on first use.
    os.dup2(output, 1)
    os.close(output)
    try:
        yield
    except RuntimeError as error:
        # Gloo reports a lost peer as a plain RuntimeError.
        if not isinstance(error, dist.DistError) and "gloo" not in str(error):
            raise
        raise SpeckDetError(
            "Another process of this run has stopped, so this one stops too. Add --resume to go on."
        ) from error
    dist.destroy_process_group()


def _address(url: str, machines: int) -> tuple[str, int]:
    if url == "auto" and machines == 1:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()
    try:
        parts = urlparse(url)
        if parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise SpeckDetError("--dist-url must name the first machine, as tcp://HOST:PORT.")
