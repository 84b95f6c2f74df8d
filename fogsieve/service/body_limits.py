"""How much of a request's body a service reads.

A JSON body is held whole and takes many times its size once parsed, so every body has small limits.
Only a route that streams files, and says so with `allow_files`, may read more.
"""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fogsieve import limits

_HAS_FILES = "fogsieve.has_files"  # a key of the request's scope


def allow_files(request: Request) -> None:
    """Call this before reading a body that is not held whole."""
    request.scope[_HAS_FILES] = True


class BodyLimits:
    """ASGI middleware that refuses a body by its declared length, or else as it arrives.

    It raises HTTPException, since FastAPI turns any other into a 400 while it reads a body.
    """

    def __init__(self, app: ASGIApp, json_bytes: int) -> None:
        self._app = app
        self._json_bytes = json_bytes
        self._large: set[int] = set()  # the requests in progress that have a large JSON body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared = int(Headers(scope=scope).get("content-length", 0))
        size = values = 0

        async def counted() -> Message:
            nonlocal size, values
            self._check(scope, declared, values)
            message = await receive()
            chunk = message.get("body", b"")
            size += len(chunk)
            if _HAS_FILES not in scope:
                values += sum(map(chunk.count, b",[{"))
            self._check(scope, size, values)
            return message

        try:
            await self._app(scope, counted, send)
        finally:
            self._large.discard(id(scope))

    def _check(self, scope: Scope, size: int, values: int) -> None:
        most = limits.REQUEST_BYTES if _HAS_FILES in scope else self._json_bytes
        if size > most:
            raise HTTPException(413, f"this request may weigh at most {most:,} bytes")
        if values > limits.JSON_VALUES:
            raise HTTPException(
                413, f"a request may hold at most {limits.JSON_VALUES:,} values; send it in parts"
            )
        if _HAS_FILES not in scope and size > limits.SMALL_JSON_BYTES:
            if len(self._large - {id(scope)}) >= limits.LARGE_JSON_AT_ONCE:
                busy = "too many large requests are in progress; try again shortly"
                raise HTTPException(429, busy, {"Retry-After": "1"})
            self._large.add(id(scope))
