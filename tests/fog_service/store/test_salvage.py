import random
import sqlite3
from contextlib import closing

import pytest

from fog_service.store import salvage

PAGE = 4096
SCHEMA = """
CREATE TABLE events (id INTEGER PRIMARY KEY, text TEXT);
CREATE TABLE images (number INTEGER PRIMARY KEY, text TEXT UNIQUE);
CREATE TABLE members (image REFERENCES images (number), other, PRIMARY KEY (image, other))
    WITHOUT ROWID;
"""


@pytest.fixture
def stored(tmp_path):
    """Event ids lie far apart, and every row says what it should hold."""
    with closing(sqlite3.connect(tmp_path / "old.db")) as db, db:
        db.executescript(SCHEMA)
        for n in range(1, 2001):
            db.execute("INSERT INTO events VALUES (?, ?)", [10**12 + n**3, f"{n:100}"])
            db.execute("INSERT INTO images VALUES (?, ?)", [n, f"{n:100}"])
            db.execute("INSERT INTO members VALUES (?, 1), (?, 2)", [n, n])
    return tmp_path / "old.db"


def rows(path):
    with closing(sqlite3.connect(path)) as db:
        tables = ("events", "images", "members")
        return {table: set(db.execute(f"SELECT * FROM {table}")) for table in tables}


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_page_costs_only_the_rows_that_it_held(stored, seed):
    before, data, generator = rows(stored), bytearray(stored.read_bytes()), random.Random(seed)
    assert not salvage.is_damaged(stored)
    leaves = [at for at in range(PAGE, len(data), PAGE) if data[at] in (10, 13)]
    for at in generator.sample(leaves, 3):
        data[at : at + PAGE] = generator.choice([bytes(PAGE), generator.randbytes(PAGE)])
    stored.write_bytes(data)
    assert salvage.is_damaged(stored)

    lost = salvage.copy_rows(stored, new := stored.with_name("new.db"))
    after = rows(new)
    assert not salvage.is_damaged(new)
    assert lost == {table for table in before if after[table] != before[table]}
    assert all(after[table] <= before[table] for table in before)
    assert len(before["events"] - after["events"]) + len(before["images"] - after["images"]) < 120
    assert {image for image, _ in after["members"]} <= {number for number, _ in after["images"]}


def test_a_file_that_is_cut_short_gives_its_first_rows(stored):
    stored.write_bytes(stored.read_bytes()[: 100 * PAGE])
    assert salvage.is_damaged(stored)
    assert "events" in salvage.copy_rows(stored, new := stored.with_name("new.db"))
    assert 800 < len(rows(new)["events"]) < 2000


def test_a_file_that_is_no_database_gives_nothing(stored):
    stored.write_bytes(b"not a database" * 999)
    assert salvage.is_damaged(stored)
    assert salvage.copy_rows(stored, stored.with_name("new.db")) is None
