"""A site's own authority, made with plain openssl, vouches for its cameras, broker and webhook."""

import pytest

from fogsieve import Client
from tests.cameras import (
    Hook,
    HttpCamera,
    Mosquitto,
    RtspCamera,
    RtspServer,
    jpeg,
    lessons,
    private_authority,
    scene,
)
from tests.fleet import eventually


@pytest.fixture
def site(own_fleet, tmp_path, monkeypatch):
    """Starts a node whose peers all have the authority's certificate for the given host."""

    def start(host):
        authority, tls = private_authority(tmp_path, host)
        enter = own_fleet.enter_context
        rtsp, broker = enter(RtspServer(tmp_path, tls)), enter(Mosquitto(tmp_path, tls))
        web, hook = enter(HttpCamera(jpeg(scene("open")), tls=tls)), enter(Hook(tls))
        enter(RtspCamera(rtsp.url("open"), "open"))
        own_fleet.start_server()
        monkeypatch.setenv("SSL_CERT_FILE", str(authority))
        mqtt = f"mqtts://{broker.login}localhost:{broker.tls_port}/site"
        webhook = f"https://localhost:{hook.port}/"
        node = own_fleet.start_node("node", "--mqtt", mqtt, "--webhook", webhook)
        node.teach(lessons("open", "shut"))
        client = enter(Client(node.url))
        client.set_camera("rtsps", f"rtsps://localhost:{rtsp.tls_port}/open")
        client.set_camera("https", f"https://localhost:{web.port}/snapshot")
        return client, broker, hook

    return start


def test_it_is_trusted_once_named(site):
    client, broker, hook = site("localhost")
    eventually(lambda: {event["camera"] for event in hook.events} == {"rtsps", "https"})
    assert [camera["error"] for camera in client.cameras()] == [None, None]
    eventually(lambda: broker.retained().get("site/cameras/rtsps/status") == "online")
    assert [outlet["error"] for outlet in client.outlets()] == [None, None]


def test_its_certificate_for_another_host_is_refused(site):
    client, broker, hook = site("elsewhere.example")
    errors = eventually(lambda: all(e := [camera["error"] for camera in client.cameras()]) and e)
    assert ["not trusted" in error for error in errors] == [True, True]

    client.set_camera("posts")
    client.post_frame("posts", jpeg(scene("open")))
    errors = eventually(lambda: all(e := [outlet["error"] for outlet in client.outlets()]) and e)
    assert ["Hostname mismatch" in error for error in errors] == [True, True]
    assert (hook.events, broker.retained()) == ([], {})
