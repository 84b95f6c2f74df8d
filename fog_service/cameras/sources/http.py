"""Cameras that serve snapshots, or a stream of them (MJPEG), over HTTP."""

import asyncio
import functools
import math
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import httpx
import multipart

from fog_service.cameras.frames import Frame, Still
from fog_service.cameras.sources import feed
from fog_service.cameras.sources.feed import Viewer
from fogsieve import limits
from fogsieve.errors import BusyError, FogsieveError, InvalidError, UnavailableError
from fogsieve.secret_urls import SecretUrl
from fogsieve.trust import trusting

CLOSE_LOOK_SECONDS = 0.2  # between pictures, while a region seems to be changing
BAD_PICTURES = 3  # in a row: fewer are skipped, as a camera under load sends the odd one
JPEG_START, JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"


class _Newest:
    """The last picture that came, until it is taken, or the failure that ended the supply."""

    def __init__(self) -> None:
        self._slot: asyncio.Queue[tuple[bytes, float] | Exception] = asyncio.Queue(1)

    def put(self, item: tuple[bytes, float] | Exception) -> None:
        if self._slot.full():
            self._slot.get_nowait()
        self._slot.put_nowait(item)

    async def take(self) -> tuple[bytes, float]:
        if isinstance(item := await self._slot.get(), Exception):
            raise item
        return item


async def frames(
    url: SecretUrl, login: tuple[str, str], viewer: Viewer
) -> AsyncGenerator[Frame, None]:
    newest = _Newest()
    supply = asyncio.create_task(_supply(url, login, viewer, newest))
    looked, bad = -math.inf, 0
    try:
        while True:
            data, arrived = await newest.take()
            frame = Still(data, arrived, regular=arrived - looked >= feed.LOOK_SECONDS)
            try:
                async with viewer.turns.take():
                    await asyncio.to_thread(frame.pixels)
            except InvalidError as error:
                if (bad := bad + 1) == BAD_PICTURES:
                    raise UnavailableError(f"the camera's picture is unreadable: {error}") from None
                continue
            looked, bad = arrived if frame.regular else looked, 0
            yield frame
    finally:
        supply.cancel()


async def _supply(url: SecretUrl, login: tuple[str, str], viewer: Viewer, newest: _Newest) -> None:
    """Ask for a snapshot whenever one is due, or read a stream and pass on those that are due."""
    last = -math.inf

    def is_due() -> bool:
        gap = CLOSE_LOOK_SECONDS if viewer.wants_every_frame() else 1
        return time.monotonic() - last >= gap

    async def read_one_reply(client: httpx.AsyncClient) -> None:
        nonlocal last
        async with (
            asyncio.timeout(2 * feed.SILENCE_SECONDS) as deadline,
            aclosing(await _get(client, url, login)) as response,
        ):
            async for data in _pictures(response):
                deadline.reschedule(asyncio.get_running_loop().time() + 2 * feed.SILENCE_SECONDS)
                viewer.count_bytes(len(data))
                if is_due():
                    last = time.monotonic()
                    newest.put((data, last))

    try:
        async with httpx.AsyncClient(
            verify=_trust(feed.checks_certificate(url)),
            trust_env=False,  # a camera is not behind the site's proxy
            follow_redirects=True,
            timeout=feed.SILENCE_SECONDS,
        ) as client:
            while True:
                try:
                    await read_one_reply(client)
                except (BusyError, httpx.TransportError):
                    # Small cameras turn quick requests away, and a change must still be followed.
                    if time.monotonic() - last > feed.SILENCE_SECONDS:
                        raise
                    await asyncio.sleep(1)
                while not is_due():
                    await asyncio.sleep(CLOSE_LOOK_SECONDS + 0.005)
    except Exception as error:
        newest.put(_explained(url, error))


@functools.cache
def _trust(check: bool) -> ssl.SSLContext:
    return trusting() if check else httpx.create_ssl_context(verify=False)


async def _get(client: httpx.AsyncClient, url: SecretUrl, login: tuple[str, str]) -> httpx.Response:
    """The password is sent only when asked for, and in the way that the camera names."""
    response = await client.send(client.build_request("GET", url.with_login()), stream=True)
    if response.status_code == 401 and any(login) and not client.auth:
        await response.aclose()
        digest = "digest " in response.headers.get("www-authenticate", "").lower()
        client.auth = httpx.DigestAuth(*login) if digest else httpx.BasicAuth(*login)
        return await _get(client, url, login)
    if not response.is_success:
        await response.aclose()
        if response.status_code in (401, 403):
            raise feed.login_refused(url)
        if response.status_code == 404:
            raise feed.no_such_path()
        if response.status_code == 400:
            raise UnavailableError("the camera answered 400: is that port for rtsp:// or https://?")
        raise BusyError(f"the camera answered with status {response.status_code}")
    return response


async def _pictures(response: httpx.Response) -> AsyncIterator[bytes]:
    """A snapshot's one picture, or each of a stream's.

    Firmware is careless with a part's headers, lengths and dashes, so none of them is relied on.
    """
    kind, options = multipart.parse_options_header(response.headers.get("content-type", ""))
    if kind == "text/html":
        raise UnavailableError("that URL is a web page: give the camera's snapshot or MJPEG URL")
    boundary = options.get("boundary", "").lstrip("-").encode()
    held = bytearray()
    async for chunk in response.aiter_bytes():
        searched = max(0, len(held) - len(boundary) - 2)
        held += chunk
        while boundary and (end := held.find(b"--" + boundary, searched)) >= 0:
            if (start := held.find(JPEG_START, 0, end)) >= 0:
                yield bytes(held[start : max(held.rfind(JPEG_END, start, end) + 2, start)])
            del held[: end + 2 + len(boundary)]
            searched = 0
        if len(held) > limits.FRAME_BYTES:
            raise UnavailableError("that URL gives neither a picture nor an MJPEG stream")
    if boundary:
        raise UnavailableError("the camera ended its stream")
    yield bytes(held)


def _explained(url: SecretUrl, error: Exception) -> Exception:
    if isinstance(error, FogsieveError):
        return error
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return UnavailableError(feed.UNTRUSTED)
    if "WRONG_VERSION_NUMBER" in str(error):
        return UnavailableError(f"{url} does not speak TLS: try http://")
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        return feed.unreachable(url, str(error) or "no answer")
    if isinstance(error, TimeoutError | httpx.TimeoutException):
        return UnavailableError(feed.SILENT)
    # Its text may quote the URL.
    return UnavailableError(f"the connection to the camera failed ({type(error).__name__})")
