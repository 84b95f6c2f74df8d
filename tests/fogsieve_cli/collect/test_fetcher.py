import itertools
import json
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from fogsieve.errors import InvalidError
from fogsieve_cli.collect import fetcher
from fogsieve_cli.collect.downloads import Finder
from fogsieve_cli.collect.fetcher import Manners, OutOfTimeError, Web
from fogsieve_cli.collect.public_addresses import is_public
from tests.sites import Site, in_turn


@pytest.fixture
def site():
    with Site() as site:
        yield site


def fetch(site, *sources, delay=0, seconds=60):
    """What was downloaded as {path: origin}, and what was skipped as {path: reason}."""
    finder = Finder(list(sources or [site.url + "/"]), site.url + "/api.php")
    with Web(finder.named, Manners(delay, 10_000, seconds, "me@example.org")) as client:
        found = {origin.url: origin for origin, _ in finder.downloads(client, done=())}
    return [
        {url.removeprefix(site.url): value for url, value in each.items()}
        for each in (found, finder.failures)
    ]


def gallery(*links):
    return "".join(f'<img src="{link}">' for link in links)


def test_the_ways_that_pages_show_images(site):
    page = """<base href="/i/"><link rel="license" href="/terms"><meta charset="latin-1">
        <meta property="og:image" content="og"><img src="café 1?a=1&amp;b=2#x"><img src="og">
        <img src="s" srcset="w,1/m 400w,w,2/l 1200w, s 90w"><img src="wait" data-src="lazy">
        <a href="full.JPG"></a><a href="other.html"></a><img><img src="data:image/png,x">
        <img src="http://127.0.0.1:bad"><![broken"""
    wanted = ["/i/og", "/i/caf%C3%A9%201?a=1&b=2", "/i/w,2/l", "/i/lazy", "/i/full.JPG"]
    site.routes = {"/": page.encode("latin-1")} | {path.split("?")[0]: b"x" for path in wanted}
    found, skipped = fetch(site)
    assert (list(found), skipped) == (wanted, {})
    assert (found["/i/og"].page, found["/i/og"].licence_url) == (
        site.url + "/",
        site.url + "/terms",
    )
    assert "me@example.org" in site.visits[0].headers["User-Agent"]


@pytest.mark.parametrize(
    ("declared", "meta", "encoding"),
    [
        ("", "", "utf-8"),
        ("; charset=nonsense", "", "utf-8"),
        ("; charset=Shift_JIS", '<meta charset="utf-8">', "cp932"),
        ("", '<meta http-equiv="Content-Type" content="text/html; charset=euc-jp">', "euc-jp"),
        ("; charset=latin-1", "", "utf-16"),
    ],
)
def test_a_page_is_read_in_its_own_encoding(site, declared, meta, encoding):
    page = (meta + gallery("/猫")).encode(encoding)
    site.routes = {"/": (200, {"Content-Type": "text/html" + declared}, page), "/%E7%8C%AB": b"x"}
    assert list(fetch(site)[0]) == ["/%E7%8C%AB"]


def test_tags_that_are_never_closed_hide_no_image(site):
    site.routes = {"/": "<b>" * 3000 + gallery("/a"), "/a": b"x"}
    assert list(fetch(site)[0]) == ["/a"]


def test_an_empty_page_has_no_images(site):
    site.routes = {"/": (200, {"Content-Type": "text/html"}, "")}
    assert "no images" in fetch(site)[1]["/"]


def test_robots_rules_hold_through_redirects_and_set_the_pace(site):
    site.routes = {
        "/robots.txt": "User-agent: *\nDisallow: /no/\nDisallow: /*.gif$\nCrawl-delay: 0.2",
        "/": gallery("/no/a", "/b.gif", "/moved", "/fine"),
        "/moved": (302, {"Location": "/no/c"}, ""),
        "/fine": b"x",
    }
    found, skipped = fetch(site)
    assert list(found) == ["/fine"]
    assert skipped == dict.fromkeys(["/no/a", "/b.gif", "/moved"], "robots.txt forbids it")
    assert site.paths() == ["/robots.txt", "/", "/moved", "/fine"]
    assert all(b.time - a.time >= 0.2 for a, b in itertools.pairwise(site.visits))


@pytest.mark.parametrize(
    "routes",
    [
        {"/robots.txt": (500, {}, ""), "/": gallery("/a")},
        {"/": '<meta name="robots" content="noindex, noimageindex">' + gallery("/a")},
    ],
)
def test_a_site_that_may_not_want_us_is_left_alone(site, routes):
    site.routes = routes
    assert "robots" in fetch(site)[1]["/"]
    assert "/a" not in site.paths()


def test_a_request_to_slow_down_is_obeyed(site):
    site.routes = {
        "/": gallery("/a", "/b", "/c"),
        "/a": in_turn((429, {"Retry-After": "1"}, ""), b"x"),
        "/b": (503, {"Retry-After": "3600"}, ""),
    }
    found, skipped = fetch(site)
    assert (list(found), list(skipped)) == (["/a"], ["/b", "/c"])
    assert site.paths()[2:] == ["/a", "/a", "/b"]
    assert site.visits[3].time - site.visits[2].time >= 1


def test_size_time_and_redirects_are_bounded(site, monkeypatch):
    monkeypatch.setattr(fetcher, "REQUEST_SECONDS", 1)
    site.routes = {
        "/": gallery("/endless", "/trickle", "/loop", "/absent", "/fine"),
        "/endless": itertools.repeat(b"x" * 1000),
        "/trickle": (time.sleep(0.05) or b"x" for _ in itertools.count()),
        "/loop": (302, {"Location": "/loop"}, ""),
        "/fine": b"x",
    }
    found, skipped = fetch(site)
    assert list(found) == ["/fine"]
    for reason, word in zip(skipped.values(), ["MB", "too long", "redirects", "404"], strict=True):
        assert word in reason
    with pytest.raises(OutOfTimeError):
        fetch(site, delay=30, seconds=20)


def test_a_page_cannot_lead_to_a_private_address_that_was_not_named(site):
    with Site({"/x": b"x"}) as other, Site() as third:
        site.routes = {
            "/": gallery(f"{other.url}/x", f"//localhost:{other.server_port}/x", "/hop", "/file"),
            "/hop": (302, {"Location": f"{other.url}/x"}, ""),
            "/file": (302, {"Location": f"file://{__file__}"}, ""),
        }
        third.routes = {"/robots.txt": (302, {"Location": f"{other.url}/x"}, "")}

        found, skipped = fetch(site, site.url + "/", third.url)

        assert (found, other.visits) == ({}, [])
        assert "not an http" in skipped.pop("/file")
        assert ["did not name" in reason for reason in skipped.values()] == [True] * 4
        assert "/hop" in fetch(site, site.url + "/", f"{other.url}/x")[0]


def test_which_addresses_count_as_public():
    private = "127.0.0.1 10.0.0.1 192.168.0.1 100.64.0.1 169.254.0.1 0.0.0.0 224.0.0.1 ::1 fd00::1"
    wrapped = "fe80::1 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert [address for address in f"{private} {wrapped}".split() if is_public(address)] == []
    assert all(map(is_public, ["11.0.0.1", "2a00::1", "64:ff9b::b00:1"]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_urls(site, tmp_path, encoding):
    site.routes = {"/a": b"x", "/page": gallery("b"), "/b": b"x"}
    file = tmp_path / "urls.txt"
    file.write_text(f"{site.url}/a\r\n# note\r\n\r\n {site.url}/page \r\n", encoding)
    assert list(fetch(site, str(file))[0]) == ["/a", "/b"]
    file.write_text(f"{site.url}/a\nnonsense", encoding)
    with pytest.raises(InvalidError, match="line 2"):
        fetch(site, str(file))


def test_a_keyword_search_pages_through_the_api_and_keeps_licences(site):
    def api(visit):
        query = parse_qs(urlsplit(visit.path).query)
        assert query["gsrsearch"] == ["fish & chips filetype:bitmap"]
        name = "second" if "gsroffset" in query else "first"
        facts = {"LicenseShortName": {"value": "CC0"}, "Artist": {"value": "<a>A &amp; B</a>"}}
        info = {"thumburl": f"{site.url}/{name}", "extmetadata": facts if name == "first" else []}
        more = {"continue": {"gsroffset": 50, "continue": "gsroffset||"}} if name == "first" else {}
        return json.dumps({"query": {"pages": [{"index": 1, "imageinfo": [info]}]}, **more})

    site.routes = {"/api.php": api, "/first": b"x", "/second": b"x"}
    found, _ = fetch(site, "commons:fish & chips")
    credits = [(origin.licence, origin.author) for origin in found.values()]
    assert credits == [("CC0", "A & B"), (None, None)]

    for reply, reason in (
        ("{}", "no images"),
        ("[", "MediaWiki"),
        ('{"error":{"info":"no"}}', "no"),
    ):
        site.routes["/api.php"] = reply
        assert reason in fetch(site, "commons:x")[1]["commons:x"]
