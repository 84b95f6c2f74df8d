import asyncio
import mimetypes
import resource
import socket

import httpx
from prometheus_client import CollectorRegistry

from fogsieve.service.rest import allow_more_open_files, create_app, listen
from fogsieve.service.settings import ServiceSettings


def test_replies_are_not_held_back_by_nagles_algorithm():
    with listen("127.0.0.1", 0, "") as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_scripts_are_served_as_scripts_whatever_the_system_says(tmp_path):
    mimetypes.add_type("text/plain", ".js")
    parts = {"page": tmp_path, "metrics": CollectorRegistry(), "require_ready": dict}
    app = create_app("test", ServiceSettings(), body_limit=0, **parts)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    reply = asyncio.run(client.get("/shared/api.js"))
    assert reply.headers["content-type"].startswith("text/javascript")


def test_a_service_is_not_held_to_a_thousand_connections():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1000, before[1]))
    try:
        allow_more_open_files()
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 1000
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_a_refusal_does_not_repeat_a_password(fleet):
    url, node = "rtsp://admin:hunter2@127.0.0.1:9/live", fleet.node.http
    node.put("/v1/cameras/door", json={})
    replies = [
        node.put("/v1/cameras/door", json={url: None}),
        node.put("/v1/cameras/door", json={"regions": {url: 1}}),
        node.get("/v1/cameras/door/picture", params={"region": url}),
        node.post("/v1/pictures/labels", json={"labels": {url: "cat"}}),
        fleet.server.http.post("/v1/nodes", json={"name": "north", "address": url}),
    ]
    node.delete("/v1/cameras/door")
    for reply in replies:
        assert (reply.is_client_error, "rtsp://..." in reply.text) == (True, True)
        assert "hunter2" not in reply.text
