"""The time that regions spent in each state."""

import asyncio
import time
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from fog_service.state import uptime
from fog_service.store import cameras, event_search, opening, schema, timelines
from fog_service.store.event_search import Filter
from fogsieve.service.database import Sqlite
from tests.stores import change, look

STATES = {
    "open": {"label": "open"},
    "shut": {"label": "shut"},
    "named unknown": {"label": "unknown"},
    "unknown": {"unknown": True},
    "offline": {"online": False},
}


@pytest.fixture
def db(tmp_path):
    with closing(Sqlite(tmp_path / "node.db")) as db:
        opening.prepare(db)
        draw(db, "gate", "yard")
        yield db


def draw(db, *regions):
    outlines = [cameras.Outline(name, [0, 0, 1, 1], None, None, [], False) for name in regions]
    change(db, cameras.save, "door", {"secret": ""}, outlines)


def store(db, region, changes, runs=()):
    """`changes` are (time, an event's fields)."""
    usual = {"camera": "door", "region": region, "label": None, "unknown": False, "online": True}
    with db.write() as connection:
        for at, fields in changes:
            connection.execute(schema.events.insert(), {**usual, "time": at, **fields})
        for began, ended in runs:
            connection.execute(schema.uptime.insert(), {"began": began, "ended": ended})


def timeline(db, since, until, present=(0, 1000), slots=4):
    only = Filter(region="gate", since=since, until=until)
    (found,) = look(db, timelines.history, only, present, slots, 10)["regions"]
    return found


def seconds(found):
    return {each["label"]: each["seconds"] for each in found["states"]}


@pytest.mark.parametrize("seed", range(8))
def test_it_agrees_with_looking_every_second(db, seed):
    """Events are not in the order of their times and runs overlap, as when a clock is set back."""
    rng = np.random.default_rng(seed)
    changes = [(int(at), rng.choice(list(STATES))) for at in rng.integers(0, 200, 40)]
    *runs, present = [
        (int(at), int(at + rng.integers(0, 60))) for at in rng.choice(200, 5, replace=False)
    ]
    store(db, "gate", [(at, STATES[state]) for at, state in changes], runs)
    store(db, "yard", [(at + 1, STATES["open"]) for at, _ in changes])
    since, spent = int(rng.integers(-20, 80)), Counter()
    for second in range(since, since + 120):
        earlier = [state for at, state in sorted(changes, key=lambda c: c[0]) if at <= second]
        if earlier and any(began <= second < ended for began, ended in [*runs, present]):
            spent[earlier[-1], (second - since) // 30] += 1
    expected = {
        STATES[state].get("label"): [spent[state, slot] for slot in range(4)]
        for state, _ in spent
        if state != "offline"
    }

    found = timeline(db, since, since + 120, present)
    assert {each["label"]: each["slots"] for each in found["states"]} == expected
    assert list(seconds(found).values()) == sorted(map(sum, expected.values()), reverse=True)
    assert found["watched"] == np.sum([[0] * 4, *expected.values()], axis=0).tolist()


def test_each_class_that_is_counted_has_a_line_and_can_be_searched_for(db):
    counted = [
        (0, {"counts": {"car": 9}, "unnamed": 0}),
        (50, {"counts": {"car": 2}, "unnamed": 0}),
        (150, {"counts": {"car": 4, "Van": 0}, "unnamed": 1}),
        (250, {"counts": {}, "online": False}),
        (400, {"counts": {"car": 0, "Van": 3}, "unnamed": 0}),
    ]
    store(db, "gate", counted), store(db, "yard", [(450, {"label": "van"})])
    found = timeline(db, 100, 500)
    assert (found["states"], found["watched"]) == ([], [100, 50, 0, 100])
    assert found["counts"] == [
        {"label": "Van", "mean": 1.5, "most": 3, "slots": [0, 0, None, 3]},
        {"label": "car", "mean": 2, "most": 4, "slots": [3, 4, None, 0]},
        {"label": None, "mean": 0.4, "most": 1, "slots": [0.5, 1, None, 0]},
    ]
    vans = look(db, event_search.after, 0, 10, Filter(label="VAN"))
    assert [event["time"] for event in vans] == [400, 450]


def test_renamed_and_merged_classes_go_by_their_present_names(db):
    def name_of(label):
        return {"opne": "open", "ajar": "open"}.get(label, label)

    shown = ["opne", "shut", "ajar", "open"]
    store(db, "gate", [(100 * n, {"label": label}) for n, label in enumerate(shown)])
    store(db, "yard", [(0, {"counts": {"opne": 1, "ajar": 2, "shut": 0}, "unnamed": 0})])
    only = Filter(since=0, name_of=name_of)
    gate, yard = look(db, timelines.history, only, (0, 400), 1, 10)["regions"]
    assert seconds(gate) == {"open": 300, "shut": 100}
    assert {line["label"]: line["most"] for line in yard["counts"]} == {"open": 3, "shut": 0}
    for asked in ("open", "opne"):
        found = look(db, event_search.after, 0, 10, Filter(label=asked, name_of=name_of))
        assert [event["label"] for event in found] == ["opne", "ajar", "open", None]


def test_the_future_and_an_empty_period_have_no_time(db):
    store(db, "gate", [(100, STATES["open"])])
    assert seconds(timeline(db, None, 5000)) == seconds(timeline(db, None, None)) == {"open": 900}
    assert timeline(db, 500, 500)["states"] == timeline(db, 600, 500)["states"] == []


def test_a_region_that_is_drawn_again_does_not_inherit_a_state(db):
    store(db, "gate", [(100, STATES["open"])])
    draw(db, "gate")
    assert seconds(timeline(db, 0, 1000)) == {"open": 900}
    draw(db, "yard"), draw(db, "gate")
    store(db, "gate", [(800, STATES["shut"])])
    assert seconds(timeline(db, 0, 1000)) == {"shut": 200}


def test_a_quiet_region_whose_events_were_pushed_out_still_has_its_state(db):
    state = {"label": "shut", "unknown": False, "since": 400}
    change(db, cameras.save_state, cameras.Origin("door", "gate"), state, None)
    assert seconds(timeline(db, 0, 1000)) == {"shut": 600}
    assert seconds(timeline(db, 0, 300)) == {}


def test_a_run_is_noted_up_to_its_end_and_a_clock_that_is_set_begins_another(db, monkeypatch):
    now = 1000
    monkeypatch.setattr(time, "time", lambda: now)
    monkeypatch.setattr(uptime, "PAUSE_SECONDS", 0.01)

    def runs():
        return look(db, lambda connection: connection.execute(schema.uptime.select()).all())

    async def story():
        nonlocal now
        running = asyncio.create_task(uptime.Uptime(db).run())
        await asyncio.sleep(0)
        for moment in (1030, 1060, 9000, 9030, 500):
            now = moment
            while now not in [ended for _, ended in runs()]:
                await asyncio.sleep(0.01)
        now = 520
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(asyncio.wait_for(story(), 60))
    assert sorted(runs()) == [(500, 520), (1000, 1060), (9000, 9030)]
