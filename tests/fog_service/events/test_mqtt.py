import json
import signal
import subprocess
from contextlib import ExitStack
from dataclasses import replace

import pytest

from fog_service.events import mqtt, outlet
from fog_service.events.mqtt import Mqtt
from fog_service.store import outlets as stored
from fog_service.store.membership import Membership, Names
from fogsieve.link.tokens import to_token
from tests.cameras import Mosquitto
from tests.fleet import eventually
from tests.formats.samples import unpack
from tests.needs import program
from tests.outlets import OldBroker, Rig

GATE = "site/cameras/door/gate/state"
UNSUPPORTED_VERSION = b"\x20\x02\x00\x01"


class Broker(Mosquitto):
    """The user `site` may do what `allow` says, and `listener` hears everything."""

    def __init__(self, folder, *more):
        self._rules = folder / "rules"
        super().__init__(folder, more=[f"acl_file {self._rules}", *more])
        add = [program("mosquitto_passwd"), "-b", folder / "logins", "site", "secret"]
        subprocess.run(add, check=True)
        self.process = None
        self.allow("readwrite #")

    def allow(self, *rules):
        lines = [f"user {self.USER}", "topic #", "user site", *(f"topic {rule}" for rule in rules)]
        self._rules.write_text("\n".join([*lines, ""]))
        if self.process:
            self.process.send_signal(signal.SIGHUP)

    def heard(self, topic):
        return [payload for each, payload in self.listener.messages if each == topic]

    def labels(self):
        return [json.loads(payload)["label"] for payload in self.heard("site/events")]


@pytest.fixture
def stack(monkeypatch):
    for module in outlet, mqtt:
        monkeypatch.setattr(module, "PAUSE_SECONDS", (0.05, 0.1))
    with ExitStack() as stack:
        yield stack


def started(stack, broker):
    stack.enter_context(broker)
    broker.listener = broker.client("listener")
    stack.callback(broker.listener.disconnect)
    return broker


def rig_for(folder, port, name="barn"):
    url = f"mqtt://site:secret@127.0.0.1:{port}/site"
    return Rig(folder, lambda events, cameras: Mqtt(url, events, False, Names(name, name), cameras))


def test_after_an_outage_history_goes_to_the_events_topic_alone(stack, tmp_path):
    broker = started(stack, Broker(tmp_path, "max_inflight_messages 2"))
    with rig_for(tmp_path, broker.port) as rig:
        rig.show("open")
        eventually(lambda: broker.labels() == ["open"] and rig.is_idle())
        broker.__exit__()
        eventually(lambda: rig.row()["error"])
        rig.show(*(missed := ["shut", "open"] * 60 + ["shut"]))
        before = len(broker.listener.messages)
        broker.start()
        eventually(lambda: broker.labels()[-len(missed) :] == missed)
        # The listener subscribes only once, so it hears no retained message twice.
        news = broker.listener.messages[before:]
        assert [payload for topic, payload in news if topic == GATE] == ["shut"]
        order = [
            (GATE, "shut"),
            ("site/status", "online"),
            next(m for m in news if "events" in m[0]),
        ]
        assert [message for message in news if message in order] == order


def test_while_connected_even_a_brief_state_is_published(stack, tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "LIVE_SECONDS", 60)
    broker = started(stack, Broker(tmp_path))
    with rig_for(tmp_path, broker.port) as rig:
        eventually(lambda: broker.heard("site/status"))
        rig.show("shut", "open", "shut")
        eventually(lambda: len(broker.labels()) == 3)
        assert broker.heard(GATE) == ["shut", "open", "shut"]


@pytest.mark.parametrize("allowed", ["read #", "readwrite site/cameras/#"])
def test_events_that_the_broker_denies_wait(stack, tmp_path, allowed):
    broker = Broker(tmp_path)
    broker.allow(allowed)
    started(stack, broker)
    with rig_for(tmp_path, broker.port) as rig:
        rig.show("open", "shut")
        eventually(lambda: "site/events (Not authorized)" in (rig.row()["error"] or ""))
        assert rig.row()["waiting"] == 2
        broker.allow("readwrite #")
        eventually(lambda: rig.is_idle() and broker.labels()[-2:] == ["open", "shut"])
        eventually(lambda: broker.heard(GATE)[-1:] == ["shut"])


def test_other_topics_that_the_broker_refuses_are_named_and_hold_nothing_back(stack, tmp_path):
    broker = Broker(tmp_path, "max_packet_size 500")  # too little for a device
    broker.allow("write site/events", "write site/status", "write homeassistant/#")
    started(stack, broker)
    with rig_for(tmp_path, broker.port) as rig:
        rig.show("open")
        eventually(lambda: broker.labels() == ["open"])
        eventually(lambda: "site/cameras/door" in (rig.row()["error"] or ""))
        broker.allow("write #")
        eventually(lambda: rig.is_idle() and broker.heard(GATE) == ["open"])
        assert rig.row()["warnings"] == [
            "the broker refuses messages to homeassistant/device/# (Packet too large)"
        ]


@pytest.mark.parametrize("refusal", [UNSUPPORTED_VERSION, b""])
def test_a_broker_of_3_1_1_works(stack, tmp_path, monkeypatch, refusal):
    monkeypatch.setattr(mqtt, "ECHO_SECONDS", 60)
    broker = started(stack, Broker(tmp_path))
    with OldBroker(broker.port, refusal) as old, rig_for(tmp_path, old.port) as rig:
        rig.show("open", "shut")
        eventually(lambda: rig.is_idle() and broker.labels() == ["open", "shut"])
        assert broker.retained()[GATE] == "shut"
        assert (rig.row()["set_aside"], rig.row()["warnings"]) == (0, [])


def test_what_a_broker_of_3_1_1_drops_in_silence_is_set_aside(stack, tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "ECHO_SECONDS", 0.1)
    broker = Broker(tmp_path)
    broker.allow("read #")
    started(stack, broker)
    with OldBroker(broker.port, UNSUPPORTED_VERSION) as old, rig_for(tmp_path, old.port) as rig:
        rig.show("open", "shut")
        eventually(lambda: rig.row()["set_aside"] == 2)
        broker.allow("readwrite #")

        def resent():  # until the broker has read its new rules
            rig.call(rig.outlet.resend(None))
            return {"open", "shut"} == set(broker.labels())

        eventually(resent)
        assert "open" not in broker.heard(GATE)


def test_a_broker_of_5_that_hangs_up_for_a_while_is_not_taken_for_an_old_one(stack, tmp_path):
    broker = started(stack, Broker(tmp_path))
    with OldBroker(broker.port, None) as door, rig_for(tmp_path, door.port) as rig:
        eventually(lambda: broker.heard("site/status"))
        door.refusal = b""
        broker.__exit__()
        eventually(lambda: len(door.versions) >= 3)
        broker.start()
        door.refusal = None
        rig.show("open")
        eventually(rig.is_idle)
    assert set(door.versions) == {5}


def test_any_name_can_be_published_and_told_from_no_state(stack, tmp_path):
    broker = started(stack, Broker(tmp_path))
    labels = [None, "unknown", "None", "unavailable", "unknown (class)", "Unknown", "a\ufffe"]
    cameras = ["a\ufffe", "a\uffff", "a\ufdd0", "a\U0001fffe", "a\U0010ffff", "a%EF%BF%BE", "a+#"]
    with rig_for(tmp_path, broker.port) as rig:
        for camera, label in zip(cameras, labels, strict=True):
            rig.show(label, camera=camera, region=camera)
        eventually(lambda: rig.is_idle() and broker.labels() == labels)
        states = [
            payload for topic, payload in broker.retained().items() if topic.endswith("/state")
        ]
    marked = [f"{label} (class)" for label in labels[1:5]]
    assert sorted(states) == sorted(["unknown", *marked, "Unknown", "a\ufffe"])


def test_each_count_is_a_sensor_that_outlasts_an_outage_and_goes_with_its_class(stack, tmp_path):
    broker = started(stack, Broker(tmp_path))

    def sensors():
        retained = broker.retained()
        devices = (
            json.loads(text) for topic, text in retained.items() if topic.endswith("/config")
        )
        entities = (each for device in devices for each in device["components"].values())
        return {e["name"]: retained.get(e["state_topic"]) for e in entities if "state_class" in e}

    counted = {"gate": "4", "gate a/b #%": "3", "gate cow": "0", "gate unnamed": "1"}
    with (rig := rig_for(tmp_path, broker.port)):
        rig.show({"a/b #%": 3, "cow": 0, None: 1})
        eventually(lambda: sensors() == counted)
        rig.show({})
        eventually(lambda: sensors() == dict.fromkeys(counted, "unknown"))
    with rig:
        eventually(lambda: broker.heard("site/status").count("online") == 2)
        assert sensors() == dict.fromkeys(counted, "unknown")
        rig.show({"cow": 2})
        eventually(lambda: sensors() == {"gate": "2", "gate cow": "2", "gate unnamed": "0"})
        eventually(lambda: not any("a%2Fb" in topic for topic in broker.retained()))


@pytest.mark.parametrize("joins_as", [None, "the same name", "clone"])
def test_an_upgraded_node_keeps_its_topics_under_its_name(stack, tmp_path, joins_as):
    broker = started(stack, Broker(tmp_path))
    notes = {"prefix": "fogsieve/0badf00d", "retained": {"fogsieve/0badf00d/gone": "open"}}

    def make(events, cameras):
        with events.db.write() as connection:
            stored.save(connection, "mqtt", 0, {}, notes)
        token, _ = (membership := Membership(events.db)).load()
        if joins_as:
            name = "clone" if joins_as == "clone" else token.name
            membership.join(to_token(replace(token, name=name, secret=bytes(32))))
        url = f"mqtt://site:secret@127.0.0.1:{broker.port}"
        return Mqtt(url, events, False, Membership(events.db).names(), cameras)

    with Rig(unpack("2-site", tmp_path), make) as rig:
        eventually(lambda: rig.is_idle() and "online" in dict(broker.listener.messages).values())
        eventually(lambda: "fogsieve/0badf00d/gone" not in rig.outlet.notes["retained"])
    kept = {topic.startswith("fogsieve/0badf00d/") for topic, _ in broker.listener.messages}
    assert kept == {joins_as != "clone"}


def test_two_nodes_under_one_prefix_are_told_so(stack, tmp_path):
    broker = started(stack, Broker(tmp_path))
    with rig_for(tmp_path, broker.port) as one, rig_for(tmp_path / "2", broker.port, "shop") as two:
        eventually(lambda: len(broker.heard("site/status")) == 2)
        one.show("open")
        assert "another node" in eventually(lambda: two.row()["warnings"])[0]
        assert not one.row()["warnings"]
