import asyncio
import shutil
import threading
import time

import pytest
import sqlalchemy as sa

from fog_service.events.log import EventLog
from fog_service.store import opening
from fogsieve import limits
from fogsieve.service.database import Sqlite
from tests.fleet import eventually

EVENT = {"time": 0.0, "camera": "c" * 999, "region": "r", "unknown": False, "online": True}


def opened(folder):
    db = Sqlite(folder / "node.db")
    opening.prepare(db)
    return db


@pytest.fixture
def db(tmp_path):
    db = opened(tmp_path / "node")
    yield db
    db.close()


async def record(log, labels):
    """All that the log then holds: {id: label}."""
    for n in labels:
        log.record(EVENT | {"label": str(n)})
    await log.store()
    return {event["id"]: int(event["label"]) for event in await log.after(0, 1000)}


def labels_after(db, labels):
    return list(asyncio.run(record(EventLog(db), labels)).values())


def test_only_the_newest_are_kept_and_ids_go_on_after_a_restart(db, monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 5)
    assert labels_after(db, range(1, 4)) == [1, 2, 3]
    assert labels_after(db, range(4, 21)) == [*range(16, 21)]


def test_ids_follow_the_clock_never_fall_and_stay_exact_in_javascript(db, monkeypatch):
    clocks = [0, 1.8e9, 1.8e9, 60, 1.9e9, -5, 1e15, 1e15, 1.8e9]
    for n, clock in enumerate(clocks):
        monkeypatch.setattr(time, "time", lambda clock=clock: clock)
        held = asyncio.run(record(EventLog(db), [n]))
    assert list(held.values()) == list(range(len(clocks)))
    assert list(held)[:5] == [1, 1.8e12, 1.8e12 + 1, 1.8e12 + 2, 1.9e12] and max(held) < 2**53


def test_a_restored_node_uses_no_id_again(db, tmp_path):
    db.engine.dispose()
    shutil.copytree(db.path.parent, tmp_path / "copy")
    seen = max(asyncio.run(record(EventLog(db), range(5))))
    eventually(lambda: 1000 * time.time() > seen + 1)
    restored = opened(tmp_path / "copy")
    assert min(asyncio.run(record(EventLog(restored), [5]))) > seen
    restored.close()


def test_an_event_goes_before_all_writers_that_wait(db):
    order, log = [], EventLog(db)

    def upload():
        with db.write():
            order.append("upload")

    log.note_state("gate", lambda _connection: order.append("event"))
    uploads = [threading.Thread(target=upload) for _ in range(8)]
    event = threading.Thread(target=lambda: asyncio.run(log.store()))
    with db.write():
        for thread in (*uploads, event):
            thread.start()
        eventually(db._next_writer.locked)
    for thread in (*uploads, event):
        thread.join()
    assert order == ["event", *["upload"] * 8]


def test_events_wait_out_a_full_disk_in_order(db):
    pages = [1]

    @sa.event.listens_for(db.engine, "checkout")
    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count={pages[0]}")

    async def story():
        log = EventLog(db)
        assert await record(log, range(1, 51)) == {}
        assert "full" in log.error
        pages[0] = 10_000
        assert list((await record(log, [51])).values()) == list(range(1, 52))
        assert log.error is None

    asyncio.run(story())
