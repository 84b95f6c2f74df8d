import random
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sa
from PIL import Image

from fog_service.features.likeness import thumbnail_of_copy
from fog_service.inbox import intake
from fog_service.pictures import NO_ANSWER, Answer, Origin, Picture, hash_of
from fog_service.store import catalogue, ledger, lessons, opening, rounds, schema, waiting
from fog_service.store.sending import reconcile
from fog_service.store.totals import commit_counts
from fogsieve.link.messages import FINGERPRINT_BYTES
from fogsieve.service.database import Sqlite
from fogsieve.v1 import link_pb2 as pb
from tests.pictures import encode
from tests.stores import change, look

USUAL, ODD = np.random.default_rng(0).normal(size=(2, 200)).astype("f")
SURE, UNSURE = Answer("empty", 0.999, lead=9.0), Answer("empty", 0.6, lead=0.4)
YARD = "camera:yard/frame"


@pytest.fixture
def db(tmp_path):
    random.seed(0)
    with closing(Sqlite(tmp_path / "node.db")) as db:
        opening.prepare(db)
        yield db


def seen(seed, vector=USUAL, moved=True, spread=0.05):
    """With `moved`, no two seeds give twins."""
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (8, 8, 3)) if moved else 120 + rng.integers(-2, 3, (8, 8, 3))
    copy = encode(Image.fromarray(pixels.astype(np.uint8)))
    noisy = vector + spread * rng.normal(size=len(vector)).astype("f")
    return Picture(str(seed), hash=hash_of(copy), space="space", vector=noisy, copy=copy)


def admit(db, pictures, answer=NO_ANSWER, stream=YARD):
    """How many are kept."""
    origin = Origin("yard", "frame") if stream == YARD else None
    pictures = [replace(each, answer=answer, origin=origin) for each in pictures]
    if stream != intake.FILES:
        pictures = [replace(each, thumbnail=thumbnail_of_copy(each.copy)) for each in pictures]
    choice = look(db, intake.Intake().choose, stream, pictures)
    change(db, intake.store, [choice])
    return len(choice.kept)


def waits(db):
    with db.read() as connection:
        rows = connection.execute(waiting.items("space").where(waiting.IS_WAITING))
        return {row.name: row for row in rows}


def rows_of(db, table):
    return look(db, lambda c: c.scalar(sa.select(sa.func.count()).select_from(table)))


def group_ids(db):
    return look(db, lambda connection: connection.scalars(sa.select(schema.groups.c.id)).all())


def teach(db, picture, fate=None):
    """And then drop or delete that lesson."""
    change(db, lessons.teach, "ticket", [replace(picture, label="empty")], {})
    if fate:
        change(db, ledger.take_back, group_ids(db), fate)


def run_for(db, days):
    change(db, commit_counts, {catalogue.RUNNING_NAME: days * 86_400})
    while change(db, waiting.expire):
        pass


def test_a_still_scene_is_one_picture(db):
    for start in range(0, 300, 50):
        admit(db, [seen(seed, moved=False) for seed in range(start, start + 50)])
    assert [row.seen for row in waits(db).values()] == [300]


@pytest.mark.parametrize("answer", [NO_ANSWER, UNSURE])
def test_a_flickering_scene_neither_fills_it_nor_pushes_out_the_odd_frame(db, answer):
    admit(db, [seen(0), seen(1, ODD)])
    for start in range(2, 802, 100):
        admit(db, [seen(seed) for seed in range(start, start + 100)], answer)
    assert "1" in waits(db)
    assert len(waits(db)) <= 2 + 2 * intake.MOST_OF_A_SCENE


def test_the_sample_is_drawn_whatever_the_head_thinks_and_only_from_traffic(db):
    admit(db, [seen(n, spread=0.25) for n in range(400)], SURE, intake.PREDICTIONS)
    rows = waits(db).values()
    assert 70 < sum(row.sampled for row in rows) < 130
    assert sum(not row.sampled for row in rows) <= 2  # the rest are familiar, and it is sure

    admit(db, [seen(n) for n in range(400, 500)], SURE, intake.FILES)
    assert [row.sampled for row in waits(db).values() if row.stream == "files"] == [False] * 100


def test_a_scene_is_asked_about_again_once_it_has_lost_its_label(db):
    first = seen(0, moved=False)
    admit(db, [first])
    teach(db, first)
    assert admit(db, [seen(1, moved=False)]) == 0
    teach(db, first, pb.DELETED)
    assert (rows_of(db, schema.copies), admit(db, [seen(2, moved=False)])) == (0, 1)


def test_a_picture_whose_round_is_dropped_waits_anew_however_old_it_is(db):
    admit(db, [seen(0)])
    teach(db, seen(0))
    run_for(db, days=40)
    teach(db, seen(0), pb.DROPPED)
    run_for(db, days=29)
    assert list(waits(db)) == ["0"]


def test_a_picture_that_came_again_after_its_class_was_deleted_goes_on_waiting(db):
    def teach_in_a_round(label):
        """Gives the new group's id."""
        old = set(group_ids(db))
        change(db, lessons.teach, label, [replace(seen(0), label=label)], {})
        change(db, rounds.close)
        return (set(group_ids(db)) - old).pop()

    covered = teach_in_a_round("covered")  # for which the picture's record stays
    change(db, ledger.take_back, [deleted := teach_in_a_round("deleted")], pb.DELETED)
    admit(db, [seen(0)])
    change(db, ledger.take_back, [deleted], pb.DELETED)  # the server may say so twice
    assert list(waits(db)) == ["0"]

    change(db, ledger.take_back, [teach_in_a_round("dropped")], pb.DROPPED)
    assert list(waits(db)) == ["0"]

    entries = [pb.Entry(id=covered, change=1), pb.Entry(id=deleted, change=2, fate=pb.DELETED)]
    change(db, reconcile.merge, entries, pb.Receipt(), ["space"])
    assert list(waits(db)) == ["0"]


def test_a_frame_that_shares_a_bare_fingerprint_makes_no_item_without_a_picture(db):
    known_from_ledger = {"hash": seen(0).hash[:FINGERPRINT_BYTES]}
    change(db, lambda connection: connection.execute(schema.images.insert(), known_from_ledger))
    admit(db, [seen(0), seen(1)])
    assert list(waits(db)) == ["1"]


def test_a_full_inbox_keeps_the_odd_one_and_gives_its_room_back(db, monkeypatch):
    monkeypatch.setattr(waiting, "MOST_WAITING", 200)
    admit(db, [seen(n, ODD if n == 5 else USUAL) for n in range(300)], stream=intake.FILES)
    assert len(waits(db)) == 200
    assert change(db, waiting.shed, 198)
    assert set(waits(db)) == {"0", "5"}
    assert [rows_of(db, table) for table in (schema.copies, schema.vectors)] == [2, 2]


def test_pictures_go_after_thirty_days_of_running_and_dismissed_copies_much_sooner(db):
    admit(db, [seen(0), seen(1)])
    change(db, waiting.set_dismissed, [seen(0).hash], True)
    for days, left in ((0, 2), (29, 1), (2, 0)):
        run_for(db, days)
        assert rows_of(db, schema.copies) == left
    assert not rows_of(db, schema.images)


@pytest.mark.parametrize(("before", "after"), [(0, 1.8e9), (1.8e9, 1.81e9), (1.8e9, 0)])
def test_a_wrong_clock_deletes_nothing(db, monkeypatch, before, after):
    monkeypatch.setattr(time, "time", lambda: before)
    admit(db, [seen(0), seen(1)])
    change(db, waiting.set_dismissed, [seen(0).hash], True)
    monkeypatch.setattr(time, "time", lambda: after)
    run_for(db, days=0)
    assert (list(waits(db)), rows_of(db, schema.copies)) == (["1"], 2)
