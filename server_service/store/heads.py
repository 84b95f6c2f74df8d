"""The published heads: their history, and which one is current."""

import time
from typing import cast

import sqlalchemy as sa

from fogsieve.errors import ConflictError, NotFoundError
from fogsieve.head import Head
from fogsieve.replies import HeadRow
from server_service.store.marks import count_change, marks
from server_service.store.schema import heads, store

KEPT = 50


def listing(connection: sa.Connection) -> list[HeadRow]:
    current = marks(connection).head
    columns = (column for column in heads.c if column.name not in ("digest", "data"))
    rows = connection.execute(sa.select(*columns).order_by(heads.c.version.desc()))
    return [cast(HeadRow, row._asdict() | {"current": row.version == current}) for row in rows]


def stored(connection: sa.Connection, version: int) -> bytes:
    data: bytes | None = connection.scalar(
        sa.select(heads.c.data).where(heads.c.version == version)
    )
    if data is None:
        raise NotFoundError(f"there is no head {version}: the newest {KEPT} are kept")
    return data


def by_digest(connection: sa.Connection, digest: bytes) -> Head | None:
    data = connection.scalar(sa.select(heads.c.data).where(heads.c.digest == digest))
    return Head.from_bytes(data) if data else None


def next_version(connection: sa.Connection) -> int:
    return (connection.scalar(sa.func.max(heads.c.version).select()) or 0) + 1


def publish(
    connection: sa.Connection, head: Head, last: Head | None, seconds: tuple[float, float]
) -> None:
    names, old_names = ({each.name for each in h.classes} if h else set() for h in (head, last))
    row = {
        "version": head.version,
        "digest": head.digest,
        "created": time.time(),
        "classes": len(head.classes),
        "images": sum(each.images for each in head.classes),
        "added": sorted(names - old_names),
        "removed": sorted(old_names - names),
        "balance_seconds": seconds[0],
        "train_seconds": seconds[1],
        "data": head.to_bytes(),
    }
    connection.execute(heads.insert(), row)
    connection.execute(heads.delete().where(heads.c.version <= head.version - KEPT))
    connection.execute(store.update().values(head=head.version))


def roll_back(connection: sa.Connection, version: int) -> None:
    space = Head.from_bytes(stored(connection, version)).space
    if space != marks(connection).space:
        raise ConflictError(
            f"head {version} is from before the backbone was changed:"
            f" move back with `fogsieve backbone {space.backbone}`"
        )
    connection.execute(store.update().values(head=version, held=True))


def release(connection: sa.Connection) -> None:
    if marks(connection).held:
        connection.execute(store.update().values(held=False))
        count_change(connection, "wanted", "forced", "undone")
