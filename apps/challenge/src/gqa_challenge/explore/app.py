"""`gqa explore`. Its routes only read, and answer only to this machine's own names."""

import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.staticfiles import StaticFiles
from gqa_data import GqaError

from gqa_challenge.ask.asker import Asker
from gqa_challenge.config.flags import Explore
from gqa_challenge.config.options import checked
from gqa_challenge.errors import RunError
from gqa_challenge.explore.catalog import Filter
from gqa_challenge.explore.explorer import Explorer
from gqa_challenge.run.job import choose_hardware
from gqa_challenge.run.run import Run

_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # the next run on this port may have other photos by these ids
}


def explore(flags: Explore) -> None:
    flags = checked(Explore, flags)
    with listen(flags.port) as listener, suppress(KeyboardInterrupt):
        run = Run.load(flags.run, choose_hardware(flags))
        app = make_app(Explorer(Asker(run, flags.cache), flags.data))
        address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
        print(f"Exploring {flags.run} at {address} (Ctrl+C stops)", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise RunError(
            f"cannot listen on port {port} ({os.strerror(error.errno or 0)}); "
            "choose another --port, or 0 for a free one"
        ) from None


def make_app(explorer: Explorer) -> FastAPI:
    app = FastAPI(openapi_url=None)  # FastAPI's own documentation pages load from a CDN
    # A web site can point its own name at 127.0.0.1, and then read whatever answers to that name.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @app.middleware("http")
    async def add_headers(
        request: Request, respond: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await respond(request)
        response.headers.update(_HEADERS)
        return response

    for kind in (GqaError, OSError):
        app.add_exception_handler(kind, lambda _, error: _json({"error": str(error)}, 400))

    @app.get("/api/run")
    def overview() -> Response:
        return _json(explorer.overview)

    @app.get("/api/questions")
    def questions(wanted: Annotated[Filter, Depends()]) -> Response:
        return _json(explorer.catalog.page(wanted))

    @app.get("/api/ask")
    def ask(image: str, question: str) -> Response:
        return _json(explorer.view(image, question))

    @app.get("/api/photo")
    def photo(image: str) -> Response:
        return Response(explorer.photo(image), media_type="image/jpeg")

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
