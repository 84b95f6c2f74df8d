"""The images that a web page shows, and the licence that it declares."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import httpx
from lxml.etree import HTMLParser, fromstring
from w3lib.encoding import html_to_unicode

from fogsieve.errors import InvalidError
from fogsieve_cli.collect.fetcher import Reply, parse

IMAGE_LINK = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?|avif|heic)([?#]|$)", re.I)
SRCSET_COMMA = re.compile(r",\s|(?<=\d[wx]),")  # an address may hold other commas
SRCSET_SIZE = re.compile(r"\s(\d+(?:\.\d+)?)[wx]\s*$")


def is_page(reply: Reply) -> bool:
    start = reply.body[:64].removeprefix(b"\xef\xbb\xbf").lstrip()
    return start.startswith(b"<") or "html" in reply.headers.get("content-type", "")


class Page:
    """Takes the tags from lxml as they come, so no depth of nesting loses any."""

    def __init__(self, reply: Reply) -> None:
        self._base = reply.url
        self._links: list[str] = []
        self._robots = reply.headers.get("x-robots-tag", "")
        self.licence: str | None = None
        _, text = html_to_unicode(reply.headers.get("content-type"), reply.body)
        fromstring(text.encode(), HTMLParser(target=self, encoding="utf-8", huge_tree=True))

    @property
    def forbids_images(self) -> bool:
        return not {"noimageindex", "none"}.isdisjoint(re.findall(r"[\w:-]+", self._robots.lower()))

    def images(self) -> Iterator[httpx.URL]:
        for link in dict.fromkeys(filter(None, self._links)):
            with suppress(InvalidError):  # data: and other schemes
                yield parse(link, self._base)

    def close(self) -> None:
        """lxml calls this at the end of the page."""

    def start(self, tag: str, given: Mapping[str, str]) -> None:
        """lxml calls this with each opening tag and its attributes."""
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
