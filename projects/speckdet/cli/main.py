"""`speckdet`. Each command's module is imported only when it runs, so --help needs no torch."""

import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from importlib import import_module

from speckdet.cli.arguments import parse
from speckdet.cli.display import showing_logs
from speckdet.errors import Interrupted, SpeckDetError
from speckdet.machine import TRAINING_INSTALL, TRAINING_MODULES

logger = logging.getLogger("speckdet")


def _interrupt(*_: object) -> None:
    """Stopping waits for reads that are under way. On a stalled server, a second Ctrl-C doesn't."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    args = parse(argv)
    args.relaunch = ["-m", "speckdet", *argv]
    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_ours and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, _interrupt)
    return guarded(lambda: import_module(f"speckdet.cli.{args.command}").run(args))


def guarded(command: Callable[[], int | None]) -> int:
    """Run a command with its log on standard error, and turn users' mistakes into messages."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a class name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    with showing_logs():
        try:
            status = command() or 0
            sys.stdout.flush()
            return status
        except SpeckDetError as error:
            logger.error("%s", error)
        except ModuleNotFoundError as error:
            if error.name not in TRAINING_MODULES:
                raise
            logger.error("This %s", TRAINING_INSTALL)
        except BrokenPipeError:  # The reader, such as `head`, has had enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            remedy = "Check the path, its permissions and the free space."
            logger.error("%s: %s. %s", error.filename or "A file", error.strerror or error, remedy)
        except Interrupted as stop:
            logger.info("%s", stop)
            return 128 + stop.signal
        except KeyboardInterrupt:
            logger.info("Stopped.")
            return 130
    return 1
