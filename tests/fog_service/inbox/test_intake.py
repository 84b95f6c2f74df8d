import random
import time
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa
from PIL import Image

from fog_service.inbox import intake, schema, storage
from fog_service.inbox.guesses import NO_GUESS, Guess
from fog_service.inbox.schema import items
from fog_service.store.lessons import image_hash
from tests.pictures import encode

USUAL, ODD = np.random.default_rng(0).normal(size=(2, 200)).astype("f")
SURE, UNSURE = Guess("empty", 0.999, False, 9.0), Guess("empty", 0.6, False, 0.4)


@pytest.fixture
def file(tmp_path):
    random.seed(0)
    with closing(storage.InboxFile(tmp_path / "inbox")) as file:
        yield file


def sight(seed, vector=USUAL, moved=True, spread=0.05, stream="camera:yard/frame"):
    """With `moved`, no two seeds give twins."""
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (8, 8, 3)) if moved else 120 + rng.integers(-2, 3, (8, 8, 3))
    copy = encode(Image.fromarray(pixels.astype(np.uint8)))
    noisy = vector + spread * rng.normal(size=len(vector)).astype("f")
    place = ("yard", "frame") if stream.startswith("camera") else ()
    return intake.Sight(str(seed), stream, noisy, "space", copy, image_hash(copy), *place)


def admit(file, sights, guess=NO_GUESS, taught=()):
    with file.db.write() as connection:
        pairs = [(each, guess) for each in sights]
        return intake.admit(connection, pairs, lambda hashes: set(hashes) & set(taught))


def waiting(file):
    with file.db.read() as connection:
        return {
            row.name: row for row in connection.execute(items.select().where(storage.IS_WAITING))
        }


def test_a_still_scene_is_one_picture(file):
    for start in range(0, 300, 50):
        admit(file, [sight(seed, moved=False) for seed in range(start, start + 50)])
    assert [row.seen for row in waiting(file).values()] == [300]


@pytest.mark.parametrize("guess", [NO_GUESS, UNSURE])
def test_a_flickering_scene_neither_fills_it_nor_pushes_out_the_odd_frame(file, guess):
    admit(file, [sight(0), sight(1, ODD)])
    for start in range(2, 802, 100):
        admit(file, [sight(seed) for seed in range(start, start + 100)], guess)
    assert "1" in waiting(file)
    assert len(waiting(file)) <= 2 + intake.MOST_NEAR + intake.MOST_SAMPLED_OF_A_REGION


def test_the_sample_is_drawn_whatever_the_head_thinks_and_only_from_traffic(file):
    admit(file, [sight(n, spread=0.25, stream=intake.PREDICTIONS) for n in range(400)], SURE)
    rows = waiting(file).values()
    assert 70 < sum(row.sampled for row in rows) < 130
    assert sum(not row.sampled for row in rows) <= 2  # the rest are familiar, and it is sure

    admit(file, [sight(n, stream=intake.FILES) for n in range(400, 500)], SURE)
    assert [row.sampled for row in waiting(file).values() if row.stream == "files"] == [False] * 100


def test_a_scene_is_asked_about_again_once_it_has_lost_its_label(file):
    first = sight(0, moved=False)
    admit(file, [first])
    with file.db.write() as connection:
        storage.settle(connection, [first.hash], schema.LABELLED)
    assert admit(file, [sight(1, moved=False)], taught=[first.hash]).kept == 0
    assert admit(file, [sight(2, moved=False)]).kept == 1


def test_a_full_inbox_keeps_the_odd_one_and_gives_its_room_back(file, monkeypatch):
    monkeypatch.setattr(storage, "MOST_WAITING", 200)
    admit(file, [sight(n, ODD if n == 5 else USUAL, stream=intake.FILES) for n in range(300)])
    assert len(waiting(file)) == 200
    before = file.used()
    assert file.shed(198)
    assert set(waiting(file)) == {"0", "5"} and file.used() < before / 2


def test_pictures_go_after_thirty_days_and_dismissed_copies_much_sooner(file):
    sights = [sight(n) for n in range(2)]
    admit(file, sights)
    with file.db.write() as connection:
        storage.settle(connection, [sights[0].hash], schema.DISMISSED)
        for days, left in ((0, 2), (29, 1), (31, 0)):
            storage.expire(connection, time.time() + days * 86_400)
            assert connection.scalar(sa.select(sa.func.count()).select_from(schema.copies)) == left
    assert not waiting(file)
