"""A real node watching real streams."""

import time
from contextlib import ExitStack

import pytest

from fogsieve import Client
from fogsieve.errors import ConflictError
from fogsieve_cli.local_fleet import free_ports
from tests.cameras import (
    LEFT,
    RIGHT,
    HttpCamera,
    RtspCamera,
    RtspServer,
    certificate,
    jpeg,
    lessons,
    scene,
)
from tests.fleet import eventually

REGIONS = {"gate": {"box": LEFT}, "yard": {"box": RIGHT}}


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def rtsp(tmp_path_factory, tls):
    with RtspServer(tmp_path_factory.mktemp("rtsp"), tls) as server:
        yield server


@pytest.fixture
def client(fleet):
    with Client(fleet.node.url) as client:
        yield client
        for camera in client.cameras():
            client.remove_camera(camera["name"])


def gates(client):
    return {row["name"]: row["regions"]["gate"]["label"] for row in client.cameras()}


def test_every_kind_of_source_changes_stalls_and_comes_back(client, fleet, rtsp, tls):
    fleet.node.teach(lessons("open", "shut", "wall"))
    before, login = fleet.node.status(), f"{rtsp.USER}:{rtsp.PASSWORD}@"
    first = max([event["id"] for event in client.events(last=1)], default=0)
    with ExitStack() as stack:
        h264 = stack.enter_context(RtspCamera(rtsp.url("locked"), "open"))
        h265 = stack.enter_context(RtspCamera(rtsp.url("open-h265"), "open", codec="h265"))
        steady = stack.enter_context(RtspCamera(rtsp.url("open-steady"), "open"))
        webs = [
            stack.enter_context(HttpCamera(jpeg(scene("open")), *options))
            for options in (["digest"], ["basic", tls])
        ]
        sources = {
            "h264": rtsp.url("locked", login),
            "h265 over tls": f"rtsps://127.0.0.1:{rtsp.tls_port}/open-h265",
            "snapshot": webs[0].url("snapshot"),
            "mjpeg": webs[0].url("mjpeg"),
            "basic over tls": webs[1].url("snapshot").replace("http", "https", 1),
        }
        for name, source in (sources | {"steady": steady.url}).items():
            assert client.set_camera(name, source, regions=REGIONS)["error"] is None, name

        def show(kind, expected):
            h264.shows = h265.shows = kind and (kind,)
            for web in webs:
                web.picture = kind and jpeg(scene(kind))
            eventually(
                lambda: gates(client) == dict.fromkeys(sources, expected) | {"steady": "open"}
            )

        show("open", "open")
        show("shut", "shut")
        stalled = time.time()
        show(None, None)
        offline = [row for row in client.cameras() if not row["online"]]
        assert [bool(row["error"]) for row in offline] == [True] * len(sources)
        eventually(lambda: fleet.node.status()["cameras"]["offline"] == len(sources))
        show("open", "open")
        client.set_region("h264", "gate", RIGHT)  # with no password
        eventually(lambda: gates(client)["h264"] == "wall")
        with pytest.raises(ConflictError, match="null"):
            client.post_frame("h264", jpeg(scene("open")))
        everything = str([client.cameras(), client.events(first), fleet.node.log.read_text()])
        events = [event for event in client.events(first) if event["region"] == "gate"]

    for name in sources:
        own = [event for event in events if event["camera"] == name][:4]
        assert [(e["label"], e["previous"], e["online"], e["unknown"]) for e in own] == [
            ("open", None, True, False),
            ("shut", "open", True, False),
            (None, "shut", False, False),
            ("open", None, True, False),
        ], name
        assert own[2]["time"] - stalled < 20
    assert sum(event["camera"] == "steady" for event in events) == 1
    assert "p@ss" not in everything and "p%40ss" not in everything
    assert fleet.node.status()["bytes"]["video"] > before["bytes"]["video"]


def test_a_camera_that_drops_may_come_back_at_another_size(client, fleet, rtsp):
    fleet.node.teach(lessons("open", "shut", "wall"))
    with RtspCamera(rtsp.url("open-sizes"), "open", side=256) as camera:
        client.set_camera("door", camera.url, regions=REGIONS)
        eventually(lambda: client.cameras()[0]["regions"]["gate"]["since"])
    eventually(lambda: client.cameras()[0]["error"])
    with RtspCamera(camera.url, "shut"):
        eventually(lambda: gates(client) == {"door": "shut"})


def test_a_wrong_source_is_explained_when_it_is_added(client, fleet, rtsp, tls):
    (closed,) = free_ports(1)
    with (
        RtspCamera(rtsp.url("locked-too"), "open"),
        RtspCamera(rtsp.url("open-tls"), "open"),
        HttpCamera(jpeg(scene("open")), "digest") as web,
        HttpCamera(b"no picture", tls=tls) as secure,
    ):
        for source, cause in {
            rtsp.url("locked-too"): "wants a user name and password",
            rtsp.url("locked-too", "admin:hunter2@"): "refused the user name or password",
            rtsp.url("open-nothing", "admin:hunter2@"): "no stream at that path",
            f"rtsp://admin:hunter2@127.0.0.1:{closed}/a": "Connection refused",
            f"rtsps://localhost:{rtsp.tls_port}/open-tls": "not trusted",
            f"http://127.0.0.1:{closed}/?password=hunter2": "cannot reach",
            web.url("snapshot", "hunter2"): "refused the user name or password",
            web.url("other?password=hunter2"): "no stream at that path",
            web.url(""): "web page",
            f"https://localhost:{secure.port}/snapshot": "not trusted",
            f"https://127.0.0.1:{secure.port}/snapshot": "unreadable",
            "/dev/video63": "cannot open /dev/video63",
        }.items():
            row = client.set_camera("door", source)
            assert not row["online"]
            assert cause in (row["error"] or eventually(lambda: client.cameras()[0]["error"]))
            assert "hunter2" not in str(row) + fleet.node.log.read_text()


def test_a_camera_that_turns_requests_away_stays_online_and_is_followed(client, fleet):
    fleet.node.teach(lessons("open", "shut", "wall"))
    with HttpCamera(jpeg(scene("open"))) as web:
        client.set_camera("door", web.url("snapshot"), regions={"gate": {"box": LEFT}})
        eventually(lambda: gates(client) == {"door": "open"})
        (last,), web.busy = client.events(last=1), 1
        eventually(lambda: not web.busy)
        web.picture, web.pause = jpeg(scene("shut")), 0.6
        eventually(lambda: gates(client) == {"door": "shut"})
        assert [e["label"] for e in eventually(lambda: client.events(last["id"]))] == ["shut"]
