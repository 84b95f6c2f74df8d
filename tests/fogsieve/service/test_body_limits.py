import asyncio
import http.client
import json
import re
from contextlib import closing

import httpx
import pytest
from prometheus_client import CollectorRegistry

from fogsieve import limits
from fogsieve.service.rest import MOST_CAUSES, create_app
from fogsieve.service.settings import ServiceSettings
from tests.pictures import picture

JSON = {"Content-Type": "application/json"}


def json_routes(service):
    for path, methods in service.http.get("/openapi.json").json()["paths"].items():
        for method, about in methods.items():
            if "application/json" in about.get("requestBody", {}).get("content", {}):
                yield method, re.sub(r"\{\w+\}", "1", path)


@pytest.mark.parametrize("kind", ["application/json", "multipart/form-data; boundary=edge"])
def test_every_json_route_refuses_a_heavy_body_declared_or_chunked(fleet, kind):
    for service, most in ((fleet.node, limits.JSON_BYTES), (fleet.server, limits.SMALL_JSON_BYTES)):
        routes, body = list(json_routes(service)), b" " * most + b"{}"
        assert len(routes) >= 5
        for method, path in routes:
            for content in (body, iter([body])):
                headers = {"Content-Type": kind}
                reply = service.http.request(method, path, content=content, headers=headers)
                assert (reply.status_code, f"{most:,}" in reply.text) == (413, True), path


@pytest.mark.parametrize("value", [b"1,", b"[", b'{"":'])
def test_a_light_body_of_very_many_values_is_refused(fleet, value):
    body = b"[" + value * limits.JSON_VALUES
    reply = fleet.node.http.put("/v1/cameras/x", content=body, headers=JSON)
    assert (reply.status_code, "values" in reply.text) == (413, True)


def test_a_refusal_stays_short(fleet):
    for spec in ({"regions": {"a": {"classes": [1] * 10_000}}}, {"x" * 100_000: 1}):
        reply = fleet.node.http.put("/v1/cameras/x", json=spec)
        assert reply.status_code == 422
        assert len(reply.text) < 100 * MOST_CAUSES


def test_the_most_labels_of_the_greatest_length_are_read(fleet):
    label = "🦉" * limits.LABEL_CHARACTERS  # 12 bytes each, as JSON escapes them
    body = json.dumps({"labels": {f"{n:032x}": label for n in range(limits.REQUEST_FILES)}})
    reply = fleet.node.http.post("/v1/inbox/labels", content=body, headers=JSON, timeout=120)
    assert len(reply.json()["rejected"]) == limits.REQUEST_FILES  # since none of them waits


def test_the_most_regions_may_each_list_classes(fleet):
    spec = {"box": [0, 0, 1, 1], "classes": [f"class {n}" for n in range(100)]}
    regions = {f"space {n}": spec for n in range(limits.REGIONS)}
    reply = fleet.node.http.put("/v1/cameras/lot", json={"regions": regions}, timeout=120)
    assert [len(each["classes"]) for each in reply.json()["regions"].values()] == [100] * 256
    fleet.node.http.delete("/v1/cameras/lot")


def test_files_may_weigh_more_than_json_and_hold_any_bytes(fleet):
    fleet.node.teach({"owl": [picture("owl")]})
    heavy = picture("owl", 1) + b"," * limits.JSON_BYTES
    reply = fleet.node.http.post("/v1/predict", files={"files": ("owl.jpg", heavy)})
    assert reply.status_code == 200


def test_files_have_a_limit_too(fleet):
    address = httpx.URL(fleet.node.url)
    connection = http.client.HTTPConnection(address.host, address.port)
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    headers["Content-Length"] = str(limits.REQUEST_BYTES + 1)
    with closing(connection):
        connection.request("POST", "/v1/images", headers=headers)
        assert connection.getresponse().status == 413


def test_only_so_many_large_bodies_are_held_at_once(tmp_path):
    parts = {"page": tmp_path, "metrics": CollectorRegistry(), "require_ready": dict}
    app = create_app("test", ServiceSettings(), body_limit=limits.JSON_BYTES, **parts)
    large, held, release = ["a" * limits.SMALL_JSON_BYTES], asyncio.Semaphore(0), asyncio.Event()

    @app.post("/words")
    async def take(words: list[str]) -> None:
        if words:
            held.release()
            await release.wait()

    async def run():
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")

        async def status(words):
            return (await client.post("/words", json=words)).status_code

        first = [asyncio.create_task(status(large)) for _ in range(limits.LARGE_JSON_AT_ONCE)]
        for _ in first:
            await held.acquire()
        assert (await status(large), await status([])) == (429, 200)
        release.set()
        assert {*await asyncio.gather(*first), await status(large)} == {200}

    asyncio.run(run())
