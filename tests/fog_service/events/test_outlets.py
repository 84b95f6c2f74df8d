"""Events on their way to a real broker and a webhook."""

import json
import re
import shutil
from base64 import b64decode

import pytest

from fogsieve import Client
from tests.cameras import LEFT, RIGHT, Hook, Mosquitto, certificate, jpeg, lessons, scene
from tests.fleet import eventually

GATE = "site/cameras/door %231/gate/state"


def post(client, *kinds):
    for kind in kinds:
        client.post_frame("door #1", jpeg(scene(kind)))


def first_of_each(events):
    return list({event["id"]: event for event in events}.values())


def test_events_arrive_in_order_through_outages_and_a_crash(own_fleet, tmp_path, monkeypatch):
    tls = certificate(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(tls[0]))
    broker, hook = map(own_fleet.enter_context, (Mosquitto(tmp_path, tls), Hook()))
    subscriber = broker.client("patient")
    own_fleet.callback(subscriber.disconnect)
    server, mqtt = (
        own_fleet.start_server(),
        f"mqtts://{broker.login}localhost:{broker.tls_port}/site",
    )
    node = own_fleet.start_node("node", "--mqtt", mqtt, "--webhook", hook.url)
    node.teach(lessons("open", "shut", "wall"))
    server.stop()
    client = Client(node.url)
    client.set_camera("door #1", regions={"gate": {"box": LEFT}, "yard": {"box": RIGHT}})

    def heard(topic):
        return [payload for each, payload in subscriber.messages if each == topic]

    def all_arrive():
        events = client.events()
        eventually(lambda: first_of_each(hook.events) == events)
        eventually(lambda: first_of_each(map(json.loads, heard("site/events"))) == events)
        eventually(
            lambda: [(o["waiting"], o["error"]) for o in client.outlets()] == [(0, None)] * 2
        )

    post(client, "open", "shut", None)
    all_arrive()
    assert [state for state in heard(GATE) if state != "unknown"] == ["open", "shut"]
    retained = eventually(lambda: "site/cameras/door %231/status" in (r := broker.retained()) and r)
    assert (retained[GATE], retained["site/status"]) == ("unknown", "online")

    (config,) = (topic for topic in retained if topic.startswith("homeassistant"))
    assert re.fullmatch(r"homeassistant/device/[\w-]+/config", config, re.ASCII)
    sensors = json.loads(retained[config])["components"].values()
    assert [(s["name"], retained[s["state_topic"]]) for s in sensors] == [
        ("gate", "unknown"),
        ("yard", "wall"),
        ("problem", "ok"),
    ]
    announced = len(heard(config))
    subscriber.publish("homeassistant/status", "online")
    eventually(lambda: len(heard(config)) > announced)

    node.kill()
    eventually(lambda: broker.retained()["site/status"] == "offline")  # the last will
    broker.__exit__()
    hook.status = 500
    node.start()
    post(client, "open", "shut")
    eventually(lambda: all(outlet["error"] and outlet["waiting"] for outlet in client.outlets()))
    client.remove_region("door #1", "yard")
    node.kill()
    node.start()
    post(client, "open")
    broker.start()
    hook.status = 200
    all_arrive()
    assert len(client.events()) == 7
    assert not any(topic.endswith("picture") for topic, _ in subscriber.messages)
    eventually(lambda: not any("yard" in topic + text for topic, text in broker.retained().items()))
    assert broker.retained()[GATE] == "open"

    client.remove_camera("door #1")
    eventually(lambda: broker.retained() == {"site/status": "online"})
    seen = str(client.outlets())
    node.stop()
    eventually(lambda: broker.retained() == {"site/status": "offline"})
    assert not re.search("p@ss|s3cret|Traceback", seen + node.log.read_text())


@pytest.mark.long
def test_pictures_if_asked_refusals_in_sight_and_a_clone_with_topics_of_its_own(
    own_fleet, tmp_path
):
    broker, hook = map(own_fleet.enter_context, (Mosquitto(tmp_path), Hook()))
    server = own_fleet.start_server()
    outlets = "--mqtt", f"mqtt://{broker.login}127.0.0.1:{broker.port}", "--webhook", hook.url
    node = own_fleet.start_node("node", *outlets, "--send-pictures", "mqtt,webhook")
    client = Client(node.url)
    client.set_camera("door #1")
    post(client, "open")
    client.teach_region("door #1", "frame", "open")
    picture = client.event_picture(eventually(client.events)[-1]["id"])
    assert b64decode(eventually(lambda: hook.events)[-1]["jpeg"]) == picture
    retained = eventually(lambda: picture in (now := broker.retained()).values() and now)
    (device,) = (json.loads(text) for topic, text in retained.items() if topic.endswith("config"))
    (image,) = (each for each in device["components"].values() if each["platform"] == "image")
    assert retained[image["image_topic"]] == picture

    def gauges():
        lines = re.findall(
            r"^fogsieve_outlets_\w+{.*} (.*)", server.http.get("/metrics").text, re.M
        )
        return list(map(float, lines))

    hook.status = 410
    post(client, None)
    (refused,) = eventually(lambda: client.set_aside("webhook"))
    assert (refused["event"], refused["reason"]) == (client.events()[-1], "it answered 410")
    assert "has set aside 1" in client.status()["warnings"][0]
    hook.status = 404
    post(client, "open")
    eventually(lambda: gauges() == [1, 1])
    assert "is stuck: it answered 404" in client.status()["warnings"][0]
    hook.status = 200
    assert client.resend_events("webhook", refused["event"]["id"]) == 1
    eventually(lambda: gauges() == [0, 0] and len(hook.events) == 3)
    assert not client.status()["warnings"]

    node.stop()
    clone = own_fleet.invite_node("clone", *outlets)
    shutil.copytree(node.data, clone.data)
    before = broker.retained()
    clone.start("--join", clone.token)
    both = eventually(lambda: len(now := broker.retained()) == 2 * len(before) - 1 and now)
    assert before.items() < both.items()
    node.start("--join", server.invite("node"), "--send-pictures", "webhook")  # a new token
    eventually(lambda: broker.retained().keys() == both.keys() - {image["image_topic"]})
    online = [text for topic, text in broker.retained().items() if topic.count("/") == 2]
    assert online == ["online", "online"]


def test_a_wrong_broker_is_explained(own_fleet, tmp_path):
    broker = own_fleet.enter_context(Mosquitto(tmp_path, certificate(tmp_path)))
    own_fleet.start_server()
    node = own_fleet.start_node()
    for url, cause in {
        f"mqtt://node:hunter2@127.0.0.1:{broker.port}": "refused the user name or password",
        f"mqtts://{broker.login}localhost:{broker.tls_port}": "not trusted",
    }.items():
        node.stop()
        node.start("--mqtt", url)
        assert cause in eventually(lambda: node.get("/v1/events/outlets")[0]["error"])
    node.stop()
    assert "--mqtt takes" in node.fails_to_start("--mqtt", "node:hunter2@127.0.0.1")
    assert "hunter2" not in node.log.read_text()
