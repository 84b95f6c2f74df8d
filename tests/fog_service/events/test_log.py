import asyncio

import pytest
import sqlalchemy as sa

from fog_service.events.log import EventLog
from fog_service.store import camera_schema
from fogsieve import limits
from fogsieve.service.database import Sqlite

EVENT = {"time": 0.0, "camera": "c" * 999, "region": "r", "unknown": False, "online": True}


@pytest.fixture
def db(tmp_path):
    db = Sqlite(tmp_path / "cameras.db")
    db.migrate(camera_schema.FORMAT)
    yield db
    db.close()


async def record(log, labels):
    await asyncio.gather(*(log.record([EVENT | {"label": str(n)}], {}) for n in labels))
    return [(event["id"], int(event["label"])) for event in await log.after(0, 1000)]


def test_only_the_newest_are_kept_and_ids_go_on_after_a_restart(db, monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 5)
    assert asyncio.run(record(EventLog(db), range(1, 4))) == [(1, 1), (2, 2), (3, 3)]
    assert asyncio.run(record(EventLog(db), range(4, 21))) == [(n, n) for n in range(16, 21)]


def test_events_wait_out_a_full_disk_in_order(db):
    pages = [1]

    @sa.event.listens_for(db.engine, "checkout")
    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count={pages[0]}")

    async def story():
        log = EventLog(db)
        assert await record(log, range(1, 51)) == []
        assert "full" in log.error
        pages[0] = 10_000
        assert await record(log, [51]) == [(n, n) for n in range(1, 52)]
        assert log.error is None

    asyncio.run(story())
