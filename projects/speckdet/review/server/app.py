"""The addresses that the server answers. None of them takes a path: a scene is its number."""

import json
from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from speckdet.errors import SpeckDetError
from speckdet.review.review import Review
from speckdet.review.server import messages
from speckdet.review.server.handlers import Handlers
from speckdet.review.window import StaleWindowError

# Python's own table comes from the registry on Windows, where scripts are often "text/plain".
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def review_app(review: Review) -> Starlette:
    handlers = Handlers(review)
    scene = "/api/scenes/{scene:int}"
    window = "/api/windows/{window:int}"
    routes = [
        *_page_routes(),
        _route("GET", "/api/review", handlers.description),
        _route("GET", "/api/state", handlers.state),
        _route("POST", "/api/thresholds", handlers.set_thresholds, messages.Thresholds),
        _route("GET", "/api/counts", handlers.counts),
        _route("GET", "/api/preview", handlers.preview),
        _route("GET", scene + "/tiles/{level:int}/{column:int}/{row:int}", handlers.tile),
        _route("GET", scene + "/objects", handlers.objects),
        _route("GET", scene + "/outlines", handlers.outlines),
        _route("GET", scene + "/window", handlers.window_at, messages.Place),
        _route("POST", "/api/next", handlers.next_window, messages.Next),
        _route("POST", "/api/describe", handlers.describe, messages.Objects),
        _route("POST", "/api/trainer", handlers.aim, messages.Aim),
        _route("GET", window + "/picture", handlers.picture, messages.Contrast),
        _route("POST", window + "/submit", handlers.submit, messages.Correction),
        _route("POST", window + "/skip", handlers.skip, messages.Revision),
        _route("POST", window + "/undo", handlers.undo, messages.Revision),
        _route("GET", "/api/estimate", handlers.estimate, messages.Goal),
        _route("POST", "/api/deliverables", handlers.write, messages.Formats),
    ]
    return Starlette(routes=routes)


def _page_routes() -> list[Route]:
    routes = []
    for file in files("speckdet.review").joinpath("page").iterdir():
        if media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/{file.name}"
            routes.append(Route(path, _constant(file.read_bytes(), media_type)))
    return routes


def _constant(content: bytes, media_type: str) -> Callable[[Request], Any]:
    async def endpoint(_: Request) -> Response:
        return Response(content, media_type=media_type)

    return endpoint


def _route(
    method: str, path: str, handler: Callable[..., Any], message: type[msgspec.Struct] | None = None
) -> Route:
    """The handler gets the `message` in the query or the body, and then the path's numbers."""

    async def endpoint(request: Request) -> Response:
        try:
            arguments = [await _read(request, message)] if message else []
            result = await run_in_threadpool(handler, *arguments, **request.path_params)
        except StaleWindowError as error:
            return _json({"error": str(error)}, 409)
        except (SpeckDetError, msgspec.DecodeError) as error:
            return _json({"error": str(error)}, 400)
        return result if isinstance(result, Response) else _json(result)

    return Route(path, endpoint, methods=[method])


async def _read(request: Request, message: type[msgspec.Struct]) -> msgspec.Struct:
    if request.method == "POST":
        return msgspec.json.decode(await request.body(), type=message)
    return msgspec.convert(dict(request.query_params), message, strict=False)


def _json(value: Any, status: int = 200) -> Response:
    # Starlette's own JSON fails on a file name that is not UTF-8.
    return Response(json.dumps(value, allow_nan=False), status, media_type="application/json")
