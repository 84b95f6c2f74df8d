"""Telling whether a SQLite file is damaged, and copying out the rows that can still be read."""

import sqlite3
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from fogsieve.service.database import is_damage

CHECK_SECONDS = 3  # so that a large store starts quickly; the rest of its damage shows in use
VITAL = {"cameras", "regions", "outlets", "recipients", "rules", "camera_troubles"}
LAST_KEY = 2**63 - 1
_SCHEMA = "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY rowid"


def is_damaged(path: Path) -> bool:
    deadline = time.monotonic() + CHECK_SECONDS
    with closing(sqlite3.connect(path)) as db:
        db.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        try:
            if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                return True
            # That does not look into values, and the node cannot work without these tables'.
            names = {name for _, name, _ in db.execute(_SCHEMA)}
            return any(None in _rows(db, table) for table in names & VITAL)
        except sqlite3.DatabaseError as error:
            return is_damage(error)


def copy_rows(source: Path, target: Path) -> set[str] | None:
    """Gives the tables that lost rows, or None if not even the tables' names could be read.

    The copy's `user_version` is 1.
    """
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        try:
            old.execute("PRAGMA writable_schema=ON")  # or a file that is cut short is not read
            schema = old.execute(_SCHEMA).fetchall()
        except sqlite3.DatabaseError:
            return None
        if not schema:
            return None
        lost = set()
        for kind, table, sql in schema:
            try:
                new.execute(sql)
            except (sqlite3.DatabaseError, ValueError):
                lost.add(table)
                continue
            for row in _rows(old, table) if kind == "table" else ():
                if row is None:
                    lost.add(table)
                else:
                    places = ", ".join("?" * len(row))
                    new.execute(f'INSERT OR IGNORE INTO "{table}" VALUES ({places})', row)
        for _ in range(2):  # the second time for the rows that refer to those of the first
            lost |= _drop_orphans(
                new, [name for kind, name, _ in new.execute(_SCHEMA) if kind == "table"]
            )
        new.execute("PRAGMA user_version=1")
        new.commit()
    return lost


def _rows(db: sqlite3.Connection, table: str) -> Iterator[list[Any] | None]:
    """The table's rows, with None for each stretch that cannot be read."""
    key = "image" if table == "members" else "rowid"  # that one has no rowid
    first = f'(SELECT min({key}) FROM "{table}" WHERE {key} >= ?)'
    texts = [
        name for _, name, kind, *_ in db.execute(f'PRAGMA table_info("{table}")') if kind == "JSON"
    ]
    is_sound = " AND ".join(["1", *(f"json_valid(ifnull({name}, 0))" for name in texts)])
    query = f'SELECT {key}, {is_sound}, * FROM "{table}" WHERE {key} = {first}'

    def next_from(start: int) -> list[Any] | None:
        try:
            return db.execute(query, [start]).fetchall()
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
        return None

    start = 0
    while start <= LAST_KEY and (rows := next_from(start)) != []:
        if rows:
            yield from (row if sound else None for _, sound, *row in rows)
            start = max(start, rows[0][0]) + 1
        else:
            yield None
            step = 1  # leap ever further until a key can be read, and then find the first such key
            while start + step < LAST_KEY and next_from(start + step) is None:
                step *= 2
            leap = range(start, min(start + step, LAST_KEY))
            start += 1 + bisect_left(leap[1:], True, key=lambda n: next_from(n) is not None)
            if start == LAST_KEY:
                return


def _drop_orphans(db: sqlite3.Connection, tables: list[str]) -> set[str]:
    """A row that refers to a lost one is lost too, unless it can refer to nothing."""
    lost = set()
    for table in tables:
        for _, _, parent, column, key, *_ in db.execute(f'PRAGMA foreign_key_list("{table}")'):
            orphans = f'WHERE "{column}" NOT IN (SELECT "{key}" FROM "{parent}")'
            if parent not in tables:  # so every row refers to a lost one
                orphans = "WHERE 1"
            if (table, column) in {("images", "group"), ("groups", "parcel"), ("regions", "image")}:
                db.execute(f'UPDATE "{table}" SET "{column}" = NULL {orphans}')
            elif db.execute(f'DELETE FROM "{table}" {orphans} AND "{column}" NOT NULL').rowcount:
                lost.add(table)
    return lost
