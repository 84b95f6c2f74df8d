"""The images that a web page shows, and the licence that it declares."""

import re
from collections.abc import Iterator
from contextlib import suppress
from html.parser import HTMLParser

import httpx

from fogsieve.errors import InvalidError
from fogsieve_cli.collect.fetcher import Reply, parse

IMAGE_LINK = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?|avif|heic)([?#]|$)", re.I)
CHARSET = re.compile(rb"charset=[\"']?([\w-]+)", re.I)
SRCSET_COMMA = re.compile(r",\s|(?<=\d[wx]),")  # an address may hold other commas
SRCSET_SIZE = re.compile(r"\s(\d+(?:\.\d+)?)[wx]\s*$")


def is_page(reply: Reply) -> bool:
    start = reply.body[:64].removeprefix(b"\xef\xbb\xbf").lstrip()
    return start.startswith(b"<") or "html" in reply.headers.get("content-type", "")


class Page(HTMLParser):
    def __init__(self, reply: Reply) -> None:
        super().__init__()
        self._base = reply.url
        self._links: list[str] = []
        self._robots = reply.headers.get("x-robots-tag", "")
        self.licence: str | None = None
        with suppress(AssertionError):  # how the parser gives up on some broken markup
            self.feed(_decode(reply))
            self.close()

    @property
    def forbids_images(self) -> bool:
        return not {"noimageindex", "none"}.isdisjoint(re.findall(r"[\w:-]+", self._robots.lower()))

    def images(self) -> Iterator[httpx.URL]:
        for link in dict.fromkeys(filter(None, self._links)):
            with suppress(InvalidError):  # data: and other schemes
                yield parse(link, self._base)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        href = given.get("href", "")
        if tag == "img":
            # Where images load lazily, `src` is only a placeholder.
            choices = _largest(given.get("data-srcset") or given.get("srcset", ""))
            lazy = given.get("data-src") or given.get("data-lazy-src") or given.get("data-original")
            self._links.append(choices or lazy or given.get("src", ""))
        elif tag == "meta" and given.get("property") == "og:image":
            self._links.append(given.get("content", ""))
        elif tag == "meta" and given.get("name", "").lower() == "robots":
            self._robots += " " + given.get("content", "")
        elif tag == "base":
            with suppress(InvalidError):
                self._base = parse(href, self._base)
        elif "license" in given.get("rel", "").lower().split():
            with suppress(InvalidError):
                self.licence = self.licence or str(parse(href, self._base))
        elif tag == "a" and IMAGE_LINK.search(href):
            self._links.append(href)


def _largest(srcset: str) -> str | None:
    def size(choice: str) -> float:
        return float(found[1]) if (found := SRCSET_SIZE.search(choice)) else 1

    choices = [choice for choice in SRCSET_COMMA.split(srcset) if choice.strip()]
    return max(choices, key=size).split()[0] if choices else None


def _decode(reply: Reply) -> str:
    declared = CHARSET.search(reply.headers.get("content-type", "").encode() + reply.body[:2048])
    with suppress(LookupError, UnicodeError):
        return reply.body.decode(declared[1].decode() if declared else "utf-8", "replace")
    return reply.body.decode(errors="replace")
