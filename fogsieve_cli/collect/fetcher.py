"""Fetching as a good guest: robots.txt, a pause between requests, and bounds on size and time."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Self

import httpcore
import httpx
from protego import Protego

from fogsieve.client.retry_after import retry_after
from fogsieve.errors import (
    FogsieveError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
)
from fogsieve.trust import trusting
from fogsieve_cli.collect.public_addresses import PublicOnlyBackend

AGENT = "fogsieve"
CONNECT_SECONDS = 8
REQUEST_SECONDS = 30
LONGEST_WAIT_SECONDS = 120
REDIRECTS = 5
ATTEMPTS = 3
ROBOTS_BYTES = 512 * 1024
PORTS = {"http": 80, "https": 443}
FAILURES = (
    OSError,
    UnicodeError,
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.TimeoutException,
)

Site = tuple[str, int]


class OutOfTimeError(Exception):
    """The run's time is spent. No FogsieveError, since those only skip one address."""


@dataclass(frozen=True)
class Manners:
    delay: float  # seconds between requests to one site, unless it asks for more
    largest: int  # bytes
    seconds: float  # for the whole run
    contact: str


@dataclass(frozen=True)
class Reply:
    url: httpx.URL
    status: int
    headers: httpx.Headers
    body: bytes


def parse(text: str, base: httpx.URL | None = None) -> httpx.URL:
    try:
        url = base.join(text.strip()) if base else httpx.URL(text.strip())
        if url.scheme in PORTS and url.host and 0 <= (url.port or 0) < 2**16:
            return url.copy_with(fragment=None, userinfo=b"")
    except (httpx.InvalidURL, ValueError):
        pass
    raise InvalidError(f"{text[:200]!r} is not an http or https address")


def site(url: httpx.URL) -> Site:
    return url.raw_host.decode(), url.port or PORTS[url.scheme]


class Web:
    def __init__(self, named: Iterable[httpx.URL], manners: Manners) -> None:
        self._manners = manners
        self._deadline = time.monotonic() + manners.seconds
        contact = manners.contact.encode("ascii", "backslashreplace").decode()
        self._agent = f"{AGENT}/{version(AGENT)} (image collector{contact and '; '}{contact})"
        # Asynchronous only because nothing else bounds a reply that trickles in for ever.
        self._runner = asyncio.Runner()
        self._pool = httpcore.AsyncConnectionPool(
            trusting(), network_backend=PublicOnlyBackend(map(site, named))
        )
        self._robots: dict[Site, Protego | FogsieveError] = {}
        self._pause: defaultdict[Site, float] = defaultdict(lambda: manners.delay)
        self._asked: dict[Site, float] = {}
        self._closed_until: dict[Site, float] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._runner.run(self._pool.aclose())
        self._runner.close()

    def get(self, url: httpx.URL, *, robots: bool = True) -> Reply:
        reply = self._follow(url, robots, self._manners.largest)
        if reply.status != 200:
            gone = reply.status in (404, 410)
            raise (NotFoundError if gone else UnavailableError)(f"the site answered {reply.status}")
        if len(reply.body) > self._manners.largest:
            raise TooLargeError(f"it is over {self._manners.largest / 1e6:g} MB (--megabytes)")
        return reply

    def _follow(self, url: httpx.URL, robots: bool, largest: int) -> Reply:
        for _ in range(REDIRECTS + 1):
            if robots:
                self._obey_robots(url)
            reply = self._in_turn(url, largest)
            if not (300 <= reply.status < 400 and "location" in reply.headers):
                return reply
            url = parse(reply.headers["location"], url)
        raise InvalidError("it redirects too often")

    def _obey_robots(self, url: httpx.URL) -> None:
        if site(url) not in self._robots:
            try:
                self._robots[site(url)] = self._read_robots(url)
            except FogsieveError as error:
                self._robots[site(url)] = error
        rules = self._robots[site(url)]
        if isinstance(rules, FogsieveError):
            raise rules.with_traceback(None)
        if not rules.can_fetch(str(url), AGENT):
            raise ForbiddenError("robots.txt forbids it")

    def _read_robots(self, url: httpx.URL) -> Protego:
        """By RFC 9309, a missing file allows everything and a failing one nothing."""
        reply = self._follow(url.join("/robots.txt"), robots=False, largest=ROBOTS_BYTES)
        if reply.status >= 500:
            raise UnavailableError(f"the site's robots.txt answered {reply.status}")
        rules = Protego.parse(reply.body.decode("utf-8-sig", "replace"))
        rate = rules.request_rate(AGENT)
        spacing = rate.seconds / rate.requests if rate and rate.requests else 0
        self._pause[site(url)] = max(self._manners.delay, rules.crawl_delay(AGENT) or 0, spacing)
        return rules

    def _in_turn(self, url: httpx.URL, largest: int) -> Reply:
        key = site(url)
        for _ in range(ATTEMPTS):
            turn = self._asked[key] + self._pause[key] if key in self._asked else 0
            self._sleep_until(max(turn, self._closed_until.get(key, 0)))
            try:
                reply = self._runner.run(self._request(url, largest))
            except FAILURES as error:
                raise UnavailableError(str(error) or "it took too long to answer") from error
            finally:
                self._asked[key] = time.monotonic()
            # MediaWiki asks for patience with a status of 200.
            if reply.status not in (429, 503) and "x-database-lag" not in reply.headers:
                return reply
            self._pause[key] = max(2 * self._pause[key], 0.5)
            self._closed_until[key] = time.monotonic() + retry_after(reply.headers)
        self._closed_until[key] = self._deadline + LONGEST_WAIT_SECONDS
        raise UnavailableError("the site keeps asking us to slow down; run this again later")

    def _sleep_until(self, moment: float) -> None:
        wait = max(0, moment - time.monotonic())
        if wait > LONGEST_WAIT_SECONDS:
            raise UnavailableError("the site asks for a long pause; run this again later")
        if time.monotonic() + wait >= self._deadline:
            raise OutOfTimeError
        time.sleep(wait)

    async def _request(self, url: httpx.URL, largest: int) -> Reply:
        """The body is cut off soon after `largest` bytes."""
        # Nothing compressed is asked for or expanded, so a small reply stays small.
        headers = {"Host": url.netloc.decode(), "User-Agent": self._agent}
        headers["Accept-Encoding"] = "identity"
        body = bytearray()
        timeouts = {"timeout": {"connect": CONNECT_SECONDS}}
        async with (
            asyncio.timeout(min(REQUEST_SECONDS, self._deadline - time.monotonic())),
            self._pool.stream(
                "GET", str(url), headers=list(headers.items()), extensions=timeouts
            ) as response,
        ):
            if response.status == 200:
                async for chunk in response.aiter_stream():
                    body += chunk
                    if len(body) > largest:
                        break
        return Reply(url, response.status, httpx.Headers(response.headers), bytes(body))
