"""Who is answered: only the page itself, at the address that was printed."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
_NAMES = (HOST, "localhost")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Serves `app` under /TOKEN/.

    The token is in the path because a cookie would go to every other server on this machine too.
    """

    def __init__(self, app: ASGIApp):
        self._app = app
        self.token = secrets.token_urlsafe(24)
        #: Leads to the page once. A browser is started with this in place of the token, since
        #: other users of the machine can read its command line.
        self.ticket = secrets.token_urlsafe(24)
        self._ticket_used = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._turn_away(scope) or self._app
        await app({**scope, "root_path": f"/{self.token}"}, receive, send_with_headers)

    def _turn_away(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # The port may be any, since a tunnel such as `ssh -L` changes it.
        name, _, port = host.partition(":")
        if name not in _NAMES or (port and not port.isdecimal()):
            return _refusal(f"This server answers only as {' or '.join(_NAMES)}.")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refusal("This server answers only its own page.")
        key, slash, _ = scope["path"].removeprefix("/").partition("/")
        if _equal(key, self.token):
            return None if slash else RedirectResponse(f"/{self.token}/")
        if _equal(key, self.ticket) and not self._ticket_used:
            self._ticket_used = True
            return RedirectResponse(f"/{self.token}/")
        return _refusal("Open the whole address that `speckdet review` printed in its terminal.")


def _equal(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


def _refusal(reason: str) -> Response:
    return PlainTextResponse(reason, status_code=403)
