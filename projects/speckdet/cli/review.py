import logging
import os
import shlex
import signal
import sys
import threading
import time
import webbrowser
from argparse import Namespace
from contextlib import suppress

from speckdet.cli.count import open_review
from speckdet.cli.display import print_json
from speckdet.data.discovery.review_record import is_review
from speckdet.errors import SpeckDetError
from speckdet.machine import TRAINING_INSTALL, has_training_install
from speckdet.review.review import Review
from speckdet.review.server.app import review_app
from speckdet.review.server.listening import Server, listen

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    if args.inputs and not (args.model or is_review(args.output) or has_training_install()):
        raise SpeckDetError(f"Pass --model to count with. Teaching a new one {TRAINING_INSTALL}")
    with (
        listen(args.port) as listener,
        open_review(args, wait=False) as review,
        Server(review_app(review), listener) as server,
        suppress(KeyboardInterrupt),
    ):
        # Also where a script started it in the background, which makes it ignore Ctrl-C.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        if args.json:
            print_json({"address": server.address, "output": str(args.output)})
        else:
            print(f"Open {server.address}")
        sys.stdout.flush()
        logger.info("Each window is saved as you go. Ctrl-C stops the page.")
        if args.browser and _has_desktop():
            address = server.one_time_address
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        _wait_for_ctrl_c(review)
    again = shlex.join(["speckdet", "review", "--output", str(args.output)])
    logger.info("Stopped. Every window that you finished is saved. To go on: %s", again)


def _has_desktop() -> bool:
    """Without one, Python would start a text browser in this terminal."""
    names = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform != "linux" or any(os.environ.get(name) for name in names)


def _wait_for_ctrl_c(review: Review) -> None:
    """In short waits, since Windows interrupts no wait for a thread."""
    try:
        while True:
            review.wait(timeout=0)
            time.sleep(0.2)
    except SpeckDetError:
        time.sleep(1)  # Detection failed. Meanwhile the page learns why.
        raise
