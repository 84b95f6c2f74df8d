"""The pictures in an HTTP camera's reply, or the reason why it holds none.

Firmware is careless with content types, boundaries and lengths, so the bytes themselves decide.
"""

import re
from collections.abc import AsyncIterator, Iterator

import httpx

from fog_service.cameras.sources import feed
from fogsieve import limits
from fogsieve.errors import UnavailableError
from fogsieve.secret_urls import SecretUrl

JPEG_START, JPEG_SCAN, PNG_START = b"\xff\xd8\xff", b"\xff\xda", b"\x89PNG\r\n\x1a\n"
START = re.compile(JPEG_START + b"|" + PNG_START)
# A picture that was cut short ends where the next one starts.
JPEG_END = re.compile(rb"\xff(?:(?P<whole>\xd9)|\xd8)")
PNG_END = re.compile(rb"(?P<whole>IEND\xaeB`\x82)|" + PNG_START)
MARK_BYTES = len(PNG_START)  # the longest of these
OPENING_BYTES = 16  # tell a stream from a snapshot
PART_OPENING = re.compile(rb"\s*(--|content-)", re.I)
TEXT_BYTES = 2**16  # of a reply that is no picture, which are searched for the cause
BINARY = re.compile(rb"[\x00-\x08]")
WEB_PAGE = re.compile(rb"<(!doctype html|html|head|body|script)\b", re.I)
# Foscam refuses a login with <result>-2</result>, Reolink with "rspCode": -7, and others in words.
REFUSAL = re.compile(
    rb"<result>\s*-[23]\s*<|rspCode\W+-[67]\b|\b40[13]\b|log ?in|passw|pwd|user ?name|credential"
    rb"|authent|authori|auth\b|denied|forbidden|permission|\blocked|invalid (user|token)",
    re.I,
)


async def pictures(response: httpx.Response, url: SecretUrl) -> AsyncIterator[bytes]:
    """A snapshot's one picture, or each of a stream's."""
    body, stream, has_given = bytearray(), _Stream(), False
    is_stream: bool | None = None
    async for chunk in response.aiter_bytes():
        if not has_given:
            body += chunk
        if is_stream is None and len(body) >= OPENING_BYTES:
            is_stream, chunk = _is_stream(response, body), bytes(body)
        if is_stream:
            for picture in stream.add(chunk):
                body, has_given = bytearray(), True
                yield picture
        if max(len(body), len(stream.held)) > limits.FRAME_BYTES:
            raise UnavailableError("that URL gives neither a picture nor an MJPEG stream")
    if not has_given:
        _check_not_text(bytes(body[:TEXT_BYTES]), url)
        yield bytes(body)


def _is_stream(response: httpx.Response, opening: bytearray) -> bool:
    return (
        "multipart" in response.headers.get("content-type", "").lower()
        or bool(PART_OPENING.match(opening))
        or (opening.lstrip().startswith(JPEG_START) and "content-length" not in response.headers)
    )


def _check_not_text(body: bytes, url: SecretUrl) -> None:
    if BINARY.search(body):
        return
    is_page = WEB_PAGE.search(body)
    # A camera's home page speaks of logins too, to a client that has tried none.
    if REFUSAL.search(body) and (url.has_login_in_path or not is_page):
        raise feed.login_refused(url)
    if is_page:
        raise UnavailableError("that URL is a web page: give the camera's snapshot or MJPEG URL")


class _Stream:
    """Finds each JPEG or PNG file in a stream by its own markers, whatever lies between them."""

    def __init__(self) -> None:
        self.held = bytearray()
        self._place = 0  # how far the picture at the start of `held` is read; 0 if there is none
        self._in_headers = True

    def add(self, chunk: bytes) -> Iterator[bytes]:
        self.held += chunk
        while self._find_start() and self._pass_headers():
            ending = PNG_END if self.held.startswith(PNG_START) else JPEG_END
            if not (marker := ending.search(self.held, self._place)):
                self._place = max(self._place, len(self.held) - MARK_BYTES)
                return
            end = marker.end() if marker["whole"] else marker.start()
            picture, self._place = bytes(self.held[:end]), 0
            del self.held[:end]
            yield picture

    def _find_start(self) -> bool:
        if not self._place:
            if not (start := START.search(self.held)):
                del self.held[:-MARK_BYTES]
                return False
            del self.held[: start.start()]
            self._place, self._in_headers = 2, self.held.startswith(JPEG_START)
        return True

    def _pass_headers(self) -> bool:
        """By their lengths, since one may hold a thumbnail, with a start and an end of its own."""
        while self._in_headers:
            header = self.held[self._place : self._place + 4]
            if len(header) < 4:
                return False
            if header.startswith(b"\xff\xff"):  # padding
                self._place += 1
            elif header[0] != 0xFF or header.startswith(JPEG_SCAN) or JPEG_END.match(header):
                self._in_headers = False
            else:
                self._place += 2 + int.from_bytes(header[2:])
        return True
