"""Serving the page and its API to this machine alone."""

import errno
import mimetypes
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from music_transformer.errors import MusicTransformerError
from music_transformer.studio.api import Studio, router
from music_transformer.studio.store import NotFound, Store

_HOST = "127.0.0.1"
_PORTS = range(7860, 7960)
_PAGE = Path(__file__).with_name("page")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # neither old scripts after an upgrade, nor WAV files on disk
}


def serve(
    songs: Path, run_folders: list[Path], port: int | None, ready: Callable[[str], object]
) -> None:
    """Until the process is told to stop. `ready` gets the address, which can be opened at once."""
    studio = Studio(Store(songs), run_folders)
    config = uvicorn.Config(
        make_app(studio),
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    with _listen(port) as listener:
        try:
            studio.warm_up()
            ready(f"http://{_HOST}:{listener.getsockname()[1]}")
            uvicorn.Server(config).run([listener])
        finally:
            studio.close()


def make_app(studio: Studio) -> FastAPI:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    app = FastAPI(
        openapi_url=None,  # the pages that show it would load scripts from the web
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.studio = studio
    app.include_router(router)
    app.mount("/", StaticFiles(directory=_PAGE, html=True))
    for kind in (MusicTransformerError, RequestValidationError, HTTPException, OSError):
        app.add_exception_handler(kind, _refusal)
    app.add_middleware(_OwnPageOnly)
    # Another site cannot reach the studio by pointing its own name at this machine.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"])
    return app


def _listen(port: int | None) -> socket.socket:
    for each in _PORTS if port is None else [port]:
        try:
            listener = socket.create_server((_HOST, each))
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise MusicTransformerError(f"port {port or _PORTS[0]} is in use or reserved: choose another")


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    """Every error is {"error": one line}."""
    status, text = 404 if isinstance(error, NotFound) else 400, str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        names = [each for each in first["loc"] if isinstance(each, str)]
        text = f"{names[min(1, len(names) - 1)]}: {first['msg']}"
    elif isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
    elif isinstance(error, OSError):
        status, text = 500, f"{error.filename}: {error.strerror}"
    return JSONResponse({"error": text}, status)


class _OwnPageOnly:
    """Refuses what a browser sends for another site's page. A script sends neither header."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        own_origin = headers.get("origin") in (None, f"http://{headers.get('host')}")
        own_site = headers.get("sec-fetch-site") in (None, "none", "same-origin")
        follows_a_link = scope["path"] == "/" and scope["method"] == "GET"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self.app
        if not (own_origin and (own_site or follows_a_link)):
            answer = JSONResponse({"error": "the studio answers only its own page"}, 403)
        await answer(scope, receive, send_with_headers)
