"""Cameras that serve snapshots, or a stream of them (MJPEG), over HTTP."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

import httpx

from fog_service.cameras.frames import Frame, Still
from fog_service.cameras.sources import feed
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.http_replies import pictures
from fog_service.cameras.sources.http_requests import Requests
from fog_service.cameras.sources.pace import Pace
from fogsieve.errors import BusyError, FogsieveError, InvalidError, UnavailableError
from fogsieve.secret_urls import SecretUrl

CLOSE_LOOK_SECONDS = 0.2  # between pictures, while a region seems to be changing
RETRY_SECONDS = 1
BAD_PICTURES = 3  # in a row: fewer are skipped, as a camera under load sends the odd one
NO_PICTURES = "the camera sends data, but no whole JPEG or PNG picture: choose MJPEG there"

Before = Callable[[], Awaitable[None]]  # awaited before each request but the first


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
    url: SecretUrl, login: tuple[str, str], viewer: Viewer, pace: Pace, before: Before
) -> AsyncGenerator[Frame, None]:
    newest = _Newest()
    supply = asyncio.create_task(_supply(url, login, viewer, pace, before, newest))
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


async def _supply(
    url: SecretUrl,
    login: tuple[str, str],
    viewer: Viewer,
    pace: Pace,
    before: Before,
    newest: _Newest,
) -> None:
    """Ask for a snapshot whenever one is due, or read a stream and pass on those that are due."""
    last = -math.inf
    response: httpx.Response | None = None

    def is_due() -> bool:
        gap = CLOSE_LOOK_SECONDS if viewer.wants_every_frame() else 1
        return time.monotonic() - last >= gap

    async def read_one_reply(requests: Requests) -> None:
        nonlocal last, response
        async with (
            asyncio.timeout(pace.seconds_left) as deadline,
            aclosing(await requests.get()) as response,
        ):
            async for data in pictures(response, url):
                pace.note_frame()
                deadline.reschedule(asyncio.get_running_loop().time() + pace.patience)
                viewer.count_bytes(len(data))
                if is_due():
                    last = time.monotonic()
                    newest.put((data, last))

    try:
        async with aclosing(Requests(url, login)) as requests:
            while True:
                try:
                    await read_one_reply(requests)
                except (BusyError, httpx.TransportError):
                    # Small cameras turn quick requests away, and a change must still be followed.
                    if not pace.has_begun or pace.seconds_left < 2 * RETRY_SECONDS:
                        raise
                    await asyncio.sleep(RETRY_SECONDS)
                while not is_due():
                    await asyncio.sleep(CLOSE_LOOK_SECONDS + 0.005)
                await before()
    except TimeoutError:
        is_other_data = response and response.num_bytes_downloaded and not pace.has_begun
        newest.put(UnavailableError(NO_PICTURES) if is_other_data else pace.silent())
    except Exception as error:
        newest.put(_explained(url, error))


def _explained(url: SecretUrl, error: Exception) -> Exception:
    if isinstance(error, FogsieveError):
        return error
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return UnavailableError(feed.UNTRUSTED)
    if "WRONG_VERSION_NUMBER" in str(error):
        return UnavailableError(f"{url} does not speak TLS: try http://")
    if "[SSL" in str(error) and feed.checks_certificate(url):
        return UnavailableError(
            f"{url} may speak only old TLS, which is accepted at a private IP address: give that"
        )
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        return feed.unreachable(url, str(error) or "no answer")
    # Its text may quote the URL.
    return UnavailableError(f"the connection to the camera failed ({type(error).__name__})")
