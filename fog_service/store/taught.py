"""The pictures that a node has taught: listing them, and relabelling or removing single ones."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from fog_service.store import ledger, lessons, rounds
from fog_service.store.round_writer import Accepted, Classes, RoundWriter
from fog_service.store.schema import copies, groups, images
from fogsieve.errors import ConflictError, NotFoundError
from fogsieve.v1 import link_pb2 as pb

_LIVE = groups.c.fate == pb.LIVE
_AT_ONCE = 5_000


@dataclass(frozen=True)
class Shown:
    number: int  # rises with each new picture
    hash: bytes
    name: str | None
    label: str  # as it was taught; the class may have been renamed since


def hash_of(id: str) -> bytes:
    """A picture's public id is its hash in hex. Any other text gives b"", which no picture has."""
    return bytes.fromhex(id) if re.fullmatch("(?:[0-9a-f]{2}){1,32}", id) else b""


def counts(connection: sa.Connection) -> Counter[str]:
    """This node's pictures, with or without a copy, by a label that they were taught under."""
    query = sa.select(sa.func.min(groups.c.label), sa.func.sum(groups.c.images))
    query = query.where(_LIVE, groups.c.images > 0)
    return Counter(dict(connection.execute(query.group_by(groups.c.key)).all()))


def listing(
    connection: sa.Connection, keys: Collection[str] | None, before: int | None, limit: int
) -> list[Shown]:
    """Those with a copy, newest first: of these classes or all, and numbered below `before`."""
    query = sa.select(images.c.number, images.c.hash, images.c.name, groups.c.label)
    query = query.select_from(images.join(groups).join(copies)).where(_LIVE)
    if keys is not None:
        query = query.where(groups.c.key.in_(keys))
    if before is not None:
        query = query.where(images.c.number < before)
    rows = connection.execute(query.order_by(images.c.number.desc()).limit(limit))
    return [Shown(*row) for row in rows]


def keys_of(connection: sa.Connection, hashes: Sequence[bytes]) -> dict[bytes, str]:
    """The key of each of these pictures' labels, for those that have one."""
    query = sa.select(images.c.hash, groups.c.key).select_from(images.join(groups))
    return dict(connection.execute(query.where(_LIVE, images.c.hash.in_(hashes))).all())


def among(connection: sa.Connection, hashes: Sequence[bytes]) -> set[bytes]:
    """Those of these pictures that have a label."""
    return set(keys_of(connection, hashes))


def since(connection: sa.Connection, number: int) -> tuple[list[bytes], int]:
    """The hashes of the next pictures after that number, and the number of the last of them."""
    query = sa.select(images.c.number, images.c.hash).join(groups)
    query = query.where(_LIVE, images.c.number > number).order_by(images.c.number)
    rows = connection.execute(query.limit(_AT_ONCE)).all()
    return [row.hash for row in rows], rows[-1].number if rows else number


def copy(connection: sa.Connection, hash: bytes) -> bytes:
    data: bytes | None = connection.scalar(
        sa.select(copies.c.data).join(images).where(images.c.hash == hash)
    )
    if data is None:
        raise NotFoundError(f"the node has no copy of the picture {hash.hex()}")
    return data


def edit(
    connection: sa.Connection,
    ticket: str,
    labels: Mapping[bytes, str | None],
    space: str,
    classes: Classes,
) -> Accepted:
    """Give pictures, by their hashes, other labels in the ticket's round. None removes one."""
    pictures = lessons.remembered(connection, list(labels), space)
    rounds.reuse_ticket(connection, ticket)
    writer = RoundWriter(connection, ticket, classes)
    for hash, label in labels.items():
        picture = pictures.get(hash)
        if picture is None or picture.fate != pb.LIVE:
            raise NotFoundError(f"the node has no taught picture {hash.hex()}")
        if label is None:
            writer.remove(picture)
        elif lessons.has_label(picture, label, classes):
            writer.repeat(picture, label)
        elif picture.has_vector or picture.has_copy:
            writer.teach(picture, label)
        else:
            raise ConflictError(
                f"the picture {hash.hex()} was forgotten for want of room: upload it again"
            )
    accepted = writer.store()
    removed = [pictures[hash].number for hash, label in labels.items() if label is None]
    ledger.relabel_these(connection, removed)
    return accepted
