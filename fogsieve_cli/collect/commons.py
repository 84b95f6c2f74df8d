"""Images by keyword, with their licences, from Wikimedia Commons' Action API."""

import json
from collections.abc import Iterator
from typing import Any

import httpx
from w3lib.html import remove_tags, replace_entities

from fogsieve.errors import UnavailableError
from fogsieve_cli.collect.fetcher import Web
from fogsieve_cli.collect.folder import Origin

QUERY = {
    "action": "query",
    "format": "json",
    "formatversion": "2",
    "maxlag": "5",
    "generator": "search",
    "gsrnamespace": "6",  # files
    "gsrlimit": "50",
    "prop": "imageinfo",
    "iiprop": "url|extmetadata",
    "iiurlwidth": "960",  # a thumbnail size that Commons keeps ready
    "iiextmetadatafilter": "LicenseShortName|LicenseUrl|Artist",
}


def search(web: Web, api: httpx.URL, keywords: str) -> Iterator[Origin]:
    """Best matches first, fetching more only as they are wanted."""
    query = QUERY | {"gsrsearch": f"{keywords} filetype:bitmap"}
    more: dict[str, str] = {}
    while True:
        # robots.txt keeps crawlers out of /w/; the API is meant for programs, and has `maxlag`.
        body = web.get(api.copy_merge_params(query | more), robots=False).body
        try:
            reply = json.loads(body)
            if "error" in reply:
                raise UnavailableError(f"the API refused: {reply['error']['info']}")
            pages = sorted(reply.get("query", {}).get("pages", []), key=lambda p: p.get("index", 0))
            found = [_origin(page["imageinfo"][0]) for page in pages if page.get("imageinfo")]
            following = dict(reply.get("continue", {}))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UnavailableError(f"{api} did not answer as MediaWiki's API does") from error
        yield from found
        if following in ({}, more):
            return
        more = following


def _origin(info: dict[str, Any]) -> Origin:
    facts = {name: fact["value"] for name, fact in (info.get("extmetadata") or {}).items()}
    return Origin(
        url=str(info.get("thumburl") or info["url"]),
        page=info.get("descriptionurl"),
        licence=facts.get("LicenseShortName"),
        licence_url=facts.get("LicenseUrl"),
        author=replace_entities(remove_tags(facts.get("Artist", ""))).strip() or None,
    )
