"""Listening on this machine alone."""

import socket
import threading
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from speckdet.errors import SpeckDetError
from speckdet.review.server.guard import HOST, Guard


def listen(port: int) -> socket.socket:
    """Port 0 is any free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise SpeckDetError(
            f"Port {port} is in use, or not yours to use. Choose another, or leave --port out."
        ) from error
    # A reply's head and body are sent apart, and the body would wait 40 ms for the head's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


class Server:
    """Serves an app from another thread, inside a `with` block."""

    def __init__(self, app: ASGIApp, listener: socket.socket):
        self.listener = listener
        guard = Guard(app)
        origin = f"http://{HOST}:{listener.getsockname()[1]}"
        self.address = f"{origin}/{guard.token}/"
        self.one_time_address = f"{origin}/{guard.ticket}"
        config = uvicorn.Config(
            guard,
            log_config=None,
            access_log=False,  # It would hold the token.
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Requests that have begun are answered first."""
        self._server.should_exit = True
        self._thread.join()
