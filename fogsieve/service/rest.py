"""The REST shell of both services: errors, health, metrics, the page, and running until stopped."""

import asyncio
import logging
import mimetypes
import os
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from starlette.requests import ClientDisconnect

from fogsieve.errors import ConflictError, FogsieveError, InvalidError
from fogsieve.service.access import Guard, refusal
from fogsieve.service.body_limits import BodyLimits
from fogsieve.service.settings import ServiceSettings
from fogsieve.service.silence import DropSilentRequests

OPEN_FILES = 65_536  # room for several times the largest fleet that the docs size
MOST_CAUSES = 10  # named in the refusal of a malformed request
PAGE_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
# Python takes these from Windows' registry, where other programs often leave `text/plain`.
PAGE_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def create_app(
    title: str,
    settings: ServiceSettings,
    *,
    page: Path,
    metrics: CollectorRegistry,
    require_ready: Callable[[], object],
    body_limit: int,
) -> FastAPI:
    """`body_limit` is the most bytes in a request that carries no files."""
    app = FastAPI(title=title, version=version("fogsieve"), redoc_url=None)
    app.add_middleware(BodyLimits, json_bytes=body_limit)
    app.add_middleware(Guard, settings=settings)  # the last added is the first to see a request

    @app.exception_handler(FogsieveError)
    async def expected(_request: Request, error: FogsieveError) -> Response:
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[:MOST_CAUSES]
        causes = (f"{cause['loc'][-1]!a:.200}: {cause['msg']}" for cause in first)
        return refusal(InvalidError("; ".join(causes)))

    @app.exception_handler(ClientDisconnect)
    async def gone(_request: Request, _error: ClientDisconnect) -> Response:
        return refusal(InvalidError("the request was cut short"))

    @app.get("/healthz", tags=["operations"])
    async def alive() -> dict[str, str]:
        """The process is running."""
        return {"status": "alive"}

    @app.get("/readyz", tags=["operations"])
    def ready() -> dict[str, str]:
        """The service can do its work; 503 with the reason if not."""
        require_ready()
        return {"status": "ready"}

    @app.get("/metrics", tags=["operations"], response_class=Response)
    def prometheus() -> Response:
        """Metrics in Prometheus' text format."""
        return Response(generate_latest(metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return FileResponse(page / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})

    for suffix, media_type in PAGE_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/page", StaticFiles(directory=page, check_dir=False))
    app.mount("/shared", StaticFiles(directory=Path(__file__).parent / "shared", check_dir=False))
    return app


def listen(host: str, port: int, option: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise ConflictError(
            f"cannot listen on {host} port {port} ({reason}): choose another with {option}"
        ) from None
    # Connections inherit this. Without it a reply's body waits 40 ms for its headers' ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def configure(app: FastAPI, settings: ServiceSettings) -> uvicorn.Config:
    config = uvicorn.Config(
        app,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        http=DropSilentRequests,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
    )
    try:
        config.load()
    except OSError as error:
        raise InvalidError(f"cannot use --tls-cert and --tls-key: {error}") from None
    return config


def serve(
    app: FastAPI,
    listener: socket.socket,
    settings: ServiceSettings,
    work: Callable[[], Coroutine[Any, Any, None]],
) -> None:
    """Answer requests beside `work`, until SIGINT or SIGTERM, or until `work` fails."""
    allow_more_open_files()
    server = uvicorn.Server(configure(app, settings))
    logging.getLogger("uvicorn.error").addFilter(_is_not_cancellation)
    for number in (signal.SIGINT, signal.SIGTERM):
        # uvicorn raises the signal again once it has stopped; that must not kill the process.
        signal.signal(number, server.handle_exit)

    async def both() -> None:
        working = asyncio.create_task(work())
        working.add_done_callback(lambda _: setattr(server, "should_exit", True))
        await server.serve([listener])
        working.cancel()
        await asyncio.wait([working])
        if not working.cancelled():
            working.result()

    asyncio.run(both())


def allow_more_open_files() -> None:
    """Each connection is an open file, and Docker and most shells start a process with 1,024."""
    if sys.platform != "win32":
        import resource

        allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if ceiling == resource.RLIM_INFINITY else min(OPEN_FILES, ceiling)
        if 0 <= allowed < wanted:
            with suppress(ValueError, OSError):  # macOS has a second ceiling, which it does not say
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))


def _is_not_cancellation(record: logging.LogRecord) -> bool:
    """A request that a stop cuts short is no fault, and its client tries again."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))
