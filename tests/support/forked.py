"""Python in a process of its own, without the seconds that importing torch takes.

It is forked from a server that has the training code imported and has run none of it.
"""

import multiprocessing
import os
import runpy
import signal
import socket
import sys
from multiprocessing.connection import wait
from pathlib import Path

from speckdet.training.trainer import Trainer

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["speckdet.cli.train", "speckdet.training.run"])


class Forked:
    """As `python *arguments` would run, at the head of a new session.

    `fault` is called in it first, and has to be one that can be pickled.
    """

    def __init__(self, *arguments, environment=None, fault=None):
        self._readers, writers = zip(*(_SERVER.Pipe(duplex=False) for _ in range(2)))
        arguments = list(map(str, arguments))
        self._process = _SERVER.Process(
            target=_run, args=(arguments, environment or {}, fault, writers)
        )
        self._process.start()
        self.pid = self._process.pid
        for writer in writers:
            writer.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._process.join()

    def poll(self):
        return self._process.exitcode

    def kill(self):
        self._process.kill()

    def communicate(self):
        """Its standard output and error, once it and all its children have closed them."""
        texts = dict.fromkeys(self._readers, b"")
        while readers := [reader for reader in texts if not reader.closed]:
            ready = wait(readers, timeout=120)
            assert ready, f"It hangs, after {list(texts.values())}"
            for reader in ready:
                if chunk := os.read(reader.fileno(), 2**16):
                    texts[reader] += chunk
                else:
                    reader.close()
        self._process.join()
        return [text.decode() for text in texts.values()]


def _run(arguments, environment, fault, writers):
    os.setsid()
    os.environ.update(environment)
    for descriptor, writer in enumerate(writers, start=1):
        os.dup2(writer.fileno(), descriptor)
        writer.close()
    sys.stdout = os.fdopen(1, "w", closefd=False)  # The old one takes itself for a seekable file.
    if fault:
        fault()
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__")
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


def printed_by_two_ranks(*arguments):
    """Runs two processes in the environments that torchrun would give them."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host, port = probe.getsockname()
    group = {"MASTER_ADDR": host, "MASTER_PORT": str(port)}
    group |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    first, second = (
        Forked(*arguments, environment=group | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"
    )
    with first, second:
        printed, logs = zip(first.communicate(), second.communicate())
    assert first.poll() == second.poll() == 0, logs
    return "".join(printed)


def signal_in_step(step, number):
    """A fault: the process and its children get this signal during that step, counted from 1."""
    run_step = Trainer.run_step

    def signalling(trainer):
        run_step(trainer)
        if trainer.iter + 1 == step:
            os.killpg(0, number)

    Trainer.run_step = signalling


def kill_in_save(step):
    """A fault: the process is killed when half of that step's checkpoint is written."""
    write_bytes = Path.write_bytes

    def dying(path, content):
        if path.with_name(f"checkpoint-{step - 1:07d}.safetensors").exists():
            write_bytes(path, content[: len(content) // 2])
            os.killpg(0, signal.SIGKILL)
        return write_bytes(path, content)

    Path.write_bytes = dying
