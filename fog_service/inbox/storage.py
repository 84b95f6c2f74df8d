"""The inbox on disk: opening it, keeping it within bounds, and settling its pictures."""

import shutil
import threading
import time
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa

from fog_service.inbox import likeness, schema
from fog_service.inbox.schema import copies, items, marks, vectors
from fogsieve.errors import NotFoundError
from fogsieve.numerics.arrays import Floats
from fogsieve.service.database import Sqlite, expected_failures

MOST_WAITING = 20_000  # about 600 MB
MOST_SETTLED = 5_000
MOST_MARKS = 2_000
KEPT_SECONDS = 30 * 86_400
UNDO_SECONDS = 900  # for which a dismissed picture keeps its copy
SHED_AT_ONCE = 16

Row = sa.Row[*tuple[Any, ...]]
IS_WAITING = items.c.state == schema.WAITING
# The order in which pictures give way: those most like an earlier one first, the sample last.
LEAST_WORTH = (items.c.sampled, sa.case((items.c.sampled, -items.c.lot), else_=items.c.isolation))


class InboxFile:
    """Opened at its first use, so that a full disk stops no node from starting."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "inbox.db"
        self._db: Sqlite | None = None
        self._opening = threading.Lock()

    @property
    def db(self) -> Sqlite:
        with self._opening:
            self._db = self._db or _open(self._path)
            return self._db

    def used(self) -> int:
        if self._db is None:
            return 0
        with self._db.read() as connection:
            pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(connection.scalar(sa.text(pages)))

    def shed(self, count: int = SHED_AT_ONCE) -> bool:
        if self._db is None:
            return False
        least = sa.select(items.c.hash).order_by(IS_WAITING, *LEAST_WORTH).limit(count)
        with self._db.write() as connection:
            return bool(connection.execute(items.delete().where(items.c.hash.in_(least))).rowcount)

    def close(self) -> None:
        if self._db:
            self._db.close()

    def delete(self) -> None:
        if self._path.parent.exists():
            shutil.rmtree(self._path.parent)


def _open(path: Path) -> Sqlite:
    db = Sqlite(path)
    try:
        with expected_failures(), closing(db.engine.connect()) as connection:
            # So that the file shrinks when it gives way to what is taught.
            if not connection.exec_driver_sql("PRAGMA auto_vacuum").scalar():
                connection.exec_driver_sql("PRAGMA auto_vacuum=FULL")
                connection.exec_driver_sql("VACUUM")
        db.migrate(schema.FORMAT)
    except BaseException:
        db.close()
        raise
    return db


def count_waiting(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(IS_WAITING)) or 0


def keep_best(connection: sa.Connection, which: sa.ColumnElement[bool], most: int) -> None:
    """Of the waiting pictures that fit `which`, drop the least worth until `most` are left."""
    best_first = (column.desc() for column in LEAST_WORTH)
    rest = sa.select(items.c.hash).where(IS_WAITING, which).order_by(*best_first).offset(most)
    connection.execute(items.delete().where(items.c.hash.in_(rest)))


def expire(connection: sa.Connection, now: float) -> None:
    """Forget what is too old."""
    connection.execute(items.delete().where(items.c.arrived < now - KEPT_SECONDS))
    past_undoing = sa.select(items.c.hash).where(items.c.settled < now - UNDO_SECONDS)
    connection.execute(copies.delete().where(copies.c.hash.in_(past_undoing)))
    settled = sa.select(items.c.hash).where(~IS_WAITING).order_by(items.c.settled.desc())
    connection.execute(items.delete().where(items.c.hash.in_(settled.offset(MOST_SETTLED))))
    newest = sa.select(sa.func.max(marks.c.number)).scalar_subquery()
    is_old = (marks.c.time < now - KEPT_SECONDS) | (marks.c.number <= newest - MOST_MARKS)
    connection.execute(marks.delete().where(is_old))


def with_parts(*parts: sa.Table) -> sa.Select[*tuple[Any, ...]]:
    """Items with these parts, each under its table's name, and None where it is gone."""
    query = sa.select(items, *(part.c.data.label(part.name) for part in parts)).select_from(items)
    for part in parts:
        query = query.outerjoin(part, part.c.hash == items.c.hash)
    return query


def find(connection: sa.Connection, hashes: Collection[bytes], *parts: sa.Table) -> list[Row]:
    return list(connection.execute(with_parts(*parts).where(items.c.hash.in_(hashes))))


def copy(connection: sa.Connection, hash: bytes) -> bytes:
    query = sa.select(copies.c.data).join(items).where(items.c.hash == hash, IS_WAITING)
    data: bytes | None = connection.scalar(query)
    if data is None:
        raise NotFoundError(f"no picture {hash.hex()} waits in the inbox")
    return data


def vector_of(row: Row) -> Floats:
    return np.frombuffer(row.vectors, "<f4")


def settle(connection: sa.Connection, hashes: Collection[bytes], state: str) -> None:
    """The copy of a labelled picture goes: it is now kept with those taught, and only there."""
    theirs = items.update().where(items.c.hash.in_(hashes))
    connection.execute(theirs.values(state=state, settled=time.time()))
    if state == schema.LABELLED:
        connection.execute(copies.delete().where(copies.c.hash.in_(hashes)))


def reopen(connection: sa.Connection, copies_by_hash: dict[bytes, bytes]) -> None:
    """Have settled pictures wait again."""
    for hash, data in copies_by_hash.items():
        this = items.update().where(items.c.hash == hash)
        if connection.execute(this.values(state=schema.WAITING, settled=None)).rowcount:
            connection.execute(copies.insert().prefix_with("OR REPLACE").values((hash, data)))


def labelled(connection: sa.Connection) -> list[bytes]:
    return list(connection.scalars(sa.select(items.c.hash).where(items.c.state == schema.LABELLED)))


def forget(connection: sa.Connection, hashes: Collection[bytes]) -> None:
    connection.execute(items.delete().where(items.c.hash.in_(hashes)))


def outdated(connection: sa.Connection, space: str, limit: int) -> list[Row]:
    """Waiting pictures whose vectors are of another feature space, with their copies."""
    query = with_parts(copies).where(IS_WAITING, items.c.space != space)
    return list(connection.execute(query.limit(limit)))


def renew(connection: sa.Connection, renewed: dict[bytes, Floats | None], space: str) -> None:
    """Store vectors of a new space. A picture that has none there is dropped."""
    for hash, vector in renewed.items():
        if vector is None:
            connection.execute(items.delete().where(items.c.hash == hash))
            continue
        facts = {"space": space, "sketch": likeness.sketch(vector)}
        connection.execute(items.update().where(items.c.hash == hash).values(facts))
        data = vector.astype("<f4").tobytes()
        connection.execute(vectors.update().where(vectors.c.hash == hash).values(data=data))
