"""How long events' pictures are kept, and what they give way to."""

import asyncio
import shutil
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sa

from fog_service.events.log import EventLog
from fog_service.inbox import intake
from fog_service.pictures import Origin, Picture, hash_of
from fog_service.store import (
    catalogue,
    disk_budget,
    event_pictures,
    lessons,
    opening,
    schema,
    waiting,
)
from fog_service.store.disk_budget import SPARED_EVENTS, DiskBudget
from fog_service.store.membership import Membership
from fog_service.store.totals import commit_counts
from fogsieve import limits
from fogsieve.errors import FullError
from fogsieve.service.database import Sqlite
from tests.stores import change, look

GATE = Origin("door", "gate")
EVENT = {**GATE._asdict(), "time": 0.0, "label": "open", "unknown": False, "online": True}
COPY_BYTES = 20_000


@pytest.fixture
def db(tmp_path):
    with closing(Sqlite(tmp_path / "node.db")) as db:
        opening.prepare(db)
        yield db


def seen(seed):
    copy, vector = np.random.default_rng(seed).bytes(COPY_BYTES), np.ones(8, "f")
    return Picture("", origin=GATE, hash=hash_of(copy), space="space", vector=vector, copy=copy)


def record(db, seeds):
    """The ids of new events that show these pictures."""

    async def story():
        log = EventLog(db)
        before = log.newest
        for seed in seeds:
            log.record(EVENT, seen(seed))
        await log.store()
        return [event["id"] for event in await log.after(before, 1000)]

    return asyncio.run(story())


def shown(db, ids):
    return [id for id in ids if look(db, event_pictures.find, id)]


def copies(db):
    return set(look(db, lambda c: c.scalars(sa.select(schema.copies.c.data)).all()))


def put_in_inbox(db, seeds):
    facts = {"stream": "files", "lot": 0.5, "sampled": False, "isolation": 1, "thumbnail": b""}
    change(db, intake.store, [intake.Choice("files", kept={seen(n): facts for n in seeds})])


def teach(db, seed, label="open"):
    change(db, lessons.teach, "ticket", [replace(seen(seed), label=label)], {})


def run_for(db, days):
    change(db, commit_counts, {catalogue.RUNNING_NAME: days * 86_400})
    while change(db, event_pictures.expire) or change(db, waiting.expire):
        pass


def test_they_last_thirty_days_of_running_whatever_the_wall_clock_says(db, monkeypatch):
    first, taught, repeated = record(db, [1, 2, 3])
    teach(db, 2)
    monkeypatch.setattr(time, "time", lambda: 4e9)
    run_for(db, 29)
    (later,) = record(db, [3])
    ids = [first, taught, repeated, later]
    assert shown(db, ids) == ids and not look(db, waiting.count)
    run_for(db, 2)
    assert shown(db, ids) == [later] and copies(db) == {seen(2).copy, seen(3).copy}


def test_one_outlasts_being_dismissed_from_the_inbox_and_a_lesson_that_is_undone(db):
    ids = record(db, [1, 2])
    put_in_inbox(db, [1])
    change(db, waiting.set_dismissed, [seen(1).hash], True)
    teach(db, 2), teach(db, 2, label=None)
    change(db, catalogue.discard, sa.true())
    run_for(db, 1)
    assert shown(db, ids) == ids
    run_for(db, 30)
    assert copies(db) == set()


def test_one_goes_with_its_event_and_all_go_when_pictures_are_switched_off(db, monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 2)
    record(db, [1, 2]), record(db, [3])
    assert copies(db) == {seen(2).copy, seen(3).copy}
    change(db, catalogue.forget_every_copy)
    assert look(db, lambda connection: connection.execute(schema.images.select()).all()) == []


def test_the_oldest_give_way_first_then_the_inbox_and_the_newest_last(db):
    teach(db, 0)
    put_in_inbox(db, range(100, 140))
    ids, budget = record(db, range(1, 81)), DiskBudget(db, Membership(db), 2**30)

    def leave_room_for(count):
        budget.size += count * COPY_BYTES - budget.room()

    leave_room_for(-20)
    budget.make_room()
    assert shown(db, ids) == ids[32:] and look(db, waiting.count) == 40
    leave_room_for(-40)
    budget.fit_unlabelled()
    assert shown(db, ids) == ids[-SPARED_EVENTS:] and 0 < look(db, waiting.count) < 40
    budget.size = 1
    with pytest.raises(FullError):
        budget.fit_unlabelled()
    assert copies(db) == {seen(0).copy}


def test_they_give_way_on_a_disk_that_is_smaller_than_the_budget(db, monkeypatch):
    ids, budget = record(db, range(80)), DiskBudget(db, Membership(db), 2**30)
    free = disk_budget.RESERVE_BYTES - 20 * COPY_BYTES
    nearly_full = shutil.disk_usage(db.path)._replace(total=2**40, free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    budget.make_room()
    assert shown(db, ids) == ids[32:]
