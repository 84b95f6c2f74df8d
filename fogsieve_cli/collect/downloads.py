"""From the user's sources to downloaded files."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from w3lib.encoding import html_to_unicode

from fogsieve.errors import FogsieveError, ForbiddenError, InvalidError, NotFoundError
from fogsieve.replies import Rejection
from fogsieve_cli.collect import commons
from fogsieve_cli.collect.fetcher import Web, parse
from fogsieve_cli.collect.folder import Origin
from fogsieve_cli.collect.pages import Page, is_page

KEYWORDS = "commons:"

Download = tuple[Origin, bytes]


class Finder:
    def __init__(self, sources: list[str], api: str) -> None:
        """Checks every source before anything is fetched."""
        self._api = parse(api)
        self._starts = [start for source in sources for start in _starts(source)]
        self.named = [
            start if isinstance(start, httpx.URL) else self._api for start in self._starts
        ]
        self.failures: dict[str, str] = {}

    def failed(self) -> list[Rejection]:
        return [{"name": name, "reason": reason} for name, reason in self.failures.items()]

    def downloads(self, web: Web, done: Container[str]) -> Iterator[Download]:
        for start in self._starts:
            with self._skipping(str(start)):
                if isinstance(start, str):
                    found = commons.search(web, self._api, start.removeprefix(KEYWORDS))
                elif str(start) in done:
                    continue
                elif is_page(reply := web.get(start)):
                    found = _shown(Page(reply), str(reply.url))
                else:
                    yield Origin(str(start)), reply.body
                    continue
                yield from self._fetch(web, found, done)

    def _fetch(self, web: Web, found: Iterator[Origin], done: Container[str]) -> Iterator[Download]:
        origin = None
        for origin in found:
            if origin.url not in done and origin.url not in self.failures:
                with self._skipping(origin.url):
                    yield origin, web.get(parse(origin.url)).body
        if origin is None:
            raise NotFoundError("no images were found there")

    @contextmanager
    def _skipping(self, name: str) -> Iterator[None]:
        try:
            yield
        except FogsieveError as error:
            self.failures[name] = str(error)


def _shown(page: Page, address: str) -> Iterator[Origin]:
    if page.forbids_images:
        raise ForbiddenError("the page asks robots to leave its images alone")
    return (Origin(str(url), address, licence_url=page.licence) for url in page.images())


def _starts(source: str) -> list[httpx.URL | str]:
    if source.startswith(KEYWORDS) and source.removeprefix(KEYWORDS).strip():
        return [source]
    if "://" in source:
        return [parse(source)]
    if not Path(source).exists():
        raise InvalidError(
            f"{source!r} is neither a URL nor a file; to search, write {KEYWORDS}KEYWORDS"
        )
    _, text = html_to_unicode(None, Path(source).read_bytes())  # UTF-8, or as its first bytes say
    starts: list[httpx.URL | str] = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        try:
            starts += [parse(line)] if line and not line.startswith("#") else []
        except InvalidError as error:
            raise InvalidError(f"{source}, line {number}: {error}") from None
    return starts
