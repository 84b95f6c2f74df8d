"""Rules and cameras' troubles over a real store, with made-up times."""

import pytest

from fog_service.messages.conditions import Condition
from fog_service.messages.episode import Episode
from fog_service.messages.noticing import BATCH_EVENTS, Moment, notice
from fog_service.store import messages as stored
from fog_service.store import opening, schema
from fogsieve.service.database import Sqlite

NO_STATE = {"label": None, "unknown": False, "counts": None, "unnamed": None}


class Gate:
    """A node with one region, which looks every 5 s and after each event."""

    def __init__(self, connection):
        self.connection, self.now, self.newest, self.started = connection, 1e9, 0, 0
        self.camera = {"address": None, "online": True, "error": None, "problem": None}
        self.camera |= {"longest_silence": None, "regions": {"gate": NO_STATE}}
        self._is_first = True
        connection.execute(schema.cameras.insert().values(name="door", secret=""))
        region = {"camera": "door", "name": "gate", "position": 0, "box": [0, 0, 1, 1]}
        connection.execute(schema.regions.insert().values(region))
        facts = {"url": "", "service": "", "pictures": False, "problems": True}
        stored.save_recipient(connection, "me", facts)

    def rule(self, seconds, quiet=300, **condition):
        facts = {"camera": "door", "region": "gate", "condition": list(Condition(**condition))}
        facts |= {"seconds": seconds, "quiet": quiet, "recipient": None}
        stored.add_rule(self.connection, facts, self.newest, Episode())

    def record(self, state):
        state = NO_STATE | ({"label": state} if isinstance(state, str) else state)
        self.camera["regions"]["gate"], self.newest = state, self.newest + 1
        event = {"id": self.newest, "time": self.now, "camera": "door", "region": "gate"}
        self.connection.execute(schema.events.insert(), {**event, **state, "online": True})

    def show(self, state, seconds=0):
        self.record(state)
        return self.wait(seconds)

    def wait(self, seconds):
        """Gives the number of messages so far."""
        self.look()
        for _ in range(seconds // 5):
            self.now += 5
            self.look()
        return len(self.messages())

    def look(self):
        uptime, cameras = self.now - self.started, {"door": self.camera}
        moment = Moment(self.now, self.newest, cameras, {}, "barn", uptime, self._is_first)
        self._is_first = False
        return notice(self.connection, moment)

    def restart(self, after):
        self.now += after
        self.started, self._is_first = self.now, True

    def messages(self):
        return stored.last_messages(self.connection, 1000)


@pytest.fixture
def gate(tmp_path):
    db = Sqlite(tmp_path / "node.db")
    opening.prepare(db)
    with db.write() as connection:
        yield Gate(connection)
    db.close()


def test_a_state_that_lasts_sends_one_message_each_time(gate):
    gate.rule(60, quiet=30, label="OPEN")
    assert gate.show("open", 55) == gate.show("shut", 5) == gate.show("open", 55) == 0
    assert gate.look() == gate.now + 5
    assert gate.wait(5) == gate.wait(100) == gate.show("shut") == 1
    assert gate.show("open", 60) == 2
    assert [message["event"] for message in gate.messages()] == [3, 5]
    assert gate.messages()[0]["text"].startswith("door/gate at barn shows OPEN, since 2001-09-")


def test_a_flapping_region_sends_one_message_and_another_if_it_then_stays(gate):
    gate.rule(0, quiet=30, label="open")
    for _ in range(50):
        assert gate.show("open", 5) == gate.show("shut", 5) == 1
    assert gate.show("open", 20) == 1
    assert gate.wait(5) == 2
    assert gate.show("shut", 30) == 2
    assert gate.show("open") == 3


def test_spells_that_ended_before_anyone_looked_are_told(gate):
    gate.rule(60, quiet=0, label="open")
    gate.rule(0, unknown=True)
    for state in [*["shut"] * BATCH_EVENTS, "open", {"unknown": True}, "shut"]:
        gate.record(state)
        gate.now += 60
    assert gate.look() == gate.now  # there is more to read
    assert gate.wait(0) == 2


def test_time_out_of_sight_neither_ends_a_spell_nor_proves_it(gate):
    gate.rule(60, label="open")
    assert gate.show("open", 30) == gate.show(NO_STATE, 100) == 0
    assert gate.show("open") == gate.show(NO_STATE, 400) == gate.show("open", 100) == 1

    gate.show("shut", 300)
    gate.show("open", 30)
    gate.camera["address"] = "rtsp://door"  # whose state is an old one just after a start
    gate.restart(after=3600)
    assert gate.wait(5) == gate.show("shut", 300) == gate.show("open", 30) == 1
    gate.restart(after=3600)
    assert gate.wait(20) == 2
    gate.restart(after=3600)
    assert gate.wait(100) == 2


def test_rules_on_counts(gate):
    def count(chairs, tables, unnamed, seconds):
        return gate.show(
            {"counts": {"chair": chairs, "table": tables}, "unnamed": unnamed}, seconds
        )

    gate.rule(60, label="Chair", fewer_than=3)
    gate.rule(0, more_than=5)
    gate.rule(0, unknown=True, more_than=0)
    gate.rule(0, label="lamp", fewer_than=1)  # which the region does not count
    assert gate.show({"counts": {}, "unnamed": 0}, 100) == count(3, 2, 0, 100) == 0
    assert count(2, 2, 0, 30) == count(0, 2, 0, 25) == 0
    assert count(1, 2, 0, 5) == 1
    assert count(3, 2, 1, 0) == 3
    assert [message["text"].split(",")[0].split(" shows ")[1] for message in gate.messages()] == [
        "fewer than 3 Chair",
        "more than 5 things",
        "more than 0 unknown things",
    ]


def test_a_clock_that_is_set_back_delays_no_message(gate):
    gate.rule(60, quiet=60, label="open")
    assert gate.show("open", 60) == gate.show("shut") == gate.show("open") == 1
    gate.now -= 30 * 86_400
    assert gate.wait(60) == 2


def test_a_camera_that_is_in_trouble_is_told_of_once(gate):
    def offline(is_so, seconds):
        gate.camera |= {"online": not is_so, "error": "no answer" if is_so else None}
        return gate.wait(seconds)

    assert offline(True, 25) == offline(False, 5) == 0
    for _ in range(5):
        assert offline(True, 30) == offline(False, 30) == 1
    gate.camera["problem"] = "frozen"
    assert gate.wait(30) == 2
    gate.restart(after=10)
    gate.camera["problem"] = None  # until the node has seen the same picture for ten minutes again
    gate.wait(600)
    gate.camera["problem"] = "frozen"
    gate.wait(400)
    assert [message["text"].split(",")[0] for message in gate.messages()] == [
        "The camera door at barn is offline",
        "The camera door at barn is frozen",
    ]
