"""Who may use REST: holders of the key, or, with no key set, this machine but not its web pages."""

import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fogsieve.addresses import is_loopback
from fogsieve.errors import (
    HTTP_STATUS,
    FogsieveError,
    ForbiddenError,
    InvalidError,
    UnauthorizedError,
)
from fogsieve.secret_urls import without_secrets
from fogsieve.service.settings import ServiceSettings

# Health, and the page's fixed files: they hold no data, and the page has to ask for the key.
OPEN = re.compile(r"/(healthz|readyz|page/.*|shared/.*)?")
# A camera's firmware cannot send the key, so this route checks a secret of that camera's own.
CAMERA_POST = re.compile(r"/v1/cameras/[^/]+/frames/[^/]+")


def refusal(error: FogsieveError) -> JSONResponse:
    status = next(code for kind, code in HTTP_STATUS.items() if isinstance(error, kind))
    headers = {
        401: {"WWW-Authenticate": "Bearer"},
        429: {"Retry-After": "1"},
        503: {"Retry-After": "1"},
        507: {"Retry-After": "5"},
    }
    return JSONResponse({"detail": without_secrets(str(error))}, status, headers.get(status))


def require_key_if_exposed(settings: ServiceSettings) -> None:
    if not settings.api_key and not is_loopback(settings.rest_host):
        raise InvalidError(
            f"REST on {settings.rest_host} can be reached from other machines, so it needs a key:"
            " set FOGSIEVE_API_KEY to a long random word"
        )


def _covers(allowed: str, name: str) -> bool:
    try:
        return ipaddress.ip_address(name) in ipaddress.ip_network(allowed)
    except ValueError:
        return name == allowed


class Guard:
    """ASGI middleware that turns a request away before reading its body."""

    def __init__(self, app: ASGIApp, settings: ServiceSettings) -> None:
        self._app = app
        self._key = (settings.api_key or "").encode()
        self._hosts = {name.strip().lower() for name in settings.allowed_hosts.split(",")} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        try:
            if not (OPEN.fullmatch(scope["path"]) or CAMERA_POST.fullmatch(scope["path"])):
                (self._check_key if self._key else self._check_local)(headers)
        except FogsieveError as error:
            return await refusal(error)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _check_key(self, headers: Headers) -> None:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(key.encode("latin-1"), self._key):
            raise UnauthorizedError(
                "the API key is missing or wrong: send `Authorization: Bearer KEY`,"
                " or set FOGSIEVE_API_KEY for the commands"
            )

    def _check_local(self, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        name = re.sub(r":\d+$", "", host).strip("[]")
        if not (is_loopback(name) or any(_covers(allowed, name) for allowed in self._hosts)):
            raise ForbiddenError(
                "without an API key this service answers only as localhost:"
                " set FOGSIEVE_API_KEY, or add the name to FOGSIEVE_ALLOWED_HOSTS"
            )
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            raise ForbiddenError("other web pages may not use this service")
