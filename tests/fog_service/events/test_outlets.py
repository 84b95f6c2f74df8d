"""Events on their way to a real broker and a webhook."""

import json
import re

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
    eventually(lambda: not any("yard" in topic + text for topic, text in broker.retained().items()))
    assert broker.retained()[GATE] == "open"

    client.remove_camera("door #1")
    eventually(lambda: broker.retained() == {"site/status": "online"})
    seen = str(client.outlets())
    node.stop()
    eventually(lambda: broker.retained() == {"site/status": "offline"})
    assert not re.search("p@ss|s3cret|Traceback", seen + node.log.read_text())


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
